#include "expr/groups.h"

#include <arrow/array/array_binary.h>
#include <arrow/chunked_array.h>
#include <xxhash.h>

#include <mutex>
#include <random>

#include "base/error.h"
#include "base/parallel.h"
#include "expr/kernels.h"
#include "expr/numbering.h"
#include "expr/tasks.h"

namespace tidemill::expr {
namespace {

// Numbers the keys of one stretch of rows.
template <class Word, class Table>
struct Numbering {
  explicit Numbering(Table empty) : table(std::move(empty)) {}

  // `has(i)` says whether words[i], of row `first_row(i)`, is a value.
  template <class Has, class RowOf>
  void add(std::span<const Word> words, Has has, RowOf row_of, uint32_t* ids) {
    constexpr size_t kAhead = 24;
    table.reserve(keys.size() + words.size());
    const size_t prefetched = table.is_large() && words.size() > kAhead ? words.size() - kAhead : 0;
    for (size_t i = 0; i < words.size(); ++i) {
      if (i < prefetched) table.prefetch(words[i + kAhead]);
      uint32_t& number = has(i) ? table[words[i]] : null_number;
      if (number == kNoRow) [[unlikely]] {
        number = keys.size();
        keys.push_back(words[i]);
        firsts.push_back(row_of(i));
      }
      ids[i] = number;
    }
  }

  Table table;
  uint32_t null_number = kNoRow;
  std::vector<Word> keys;
  std::vector<uint32_t> firsts;
};

// `read(first, end, use)` calls `use(first row, words, presence)` for the pieces of those rows.
// Each thread numbers a stretch by itself. The later stretches then take the first one's numbers.
template <class Word, class MakeTable, class Read>
Groups number_rows(size_t rows, MakeTable make_table, Read read) {
  constexpr size_t kStep = 1024;
  static const size_t cores = available_cores();
  const size_t count = std::clamp<size_t>(rows / (8 * kBlockRows), 1, cores);
  const size_t length = (rows / count / kBlockRows + 1) * kBlockRows;
  Groups groups(rows);
  groups.ids = Values<uint32_t>(rows);
  using Own = Numbering<Word, decltype(make_table())>;
  std::vector<std::unique_ptr<Own>> stretches(count);
  for_each_task(count, [&](size_t stretch) {
    // On this thread's stack, so that no cache line is shared.
    Own numbering(make_table());
    const size_t end = std::min((stretch + 1) * length, rows);
    for (size_t first = stretch * length; first < end; first += kBlockRows) {
      read(first, std::min(first + kBlockRows, end),
           [&](size_t row, std::span<const Word> words, const Presence* presence) {
             for (size_t at = 0; at < words.size(); at += kStep) {
               const auto some = words.subspan(at, std::min(kStep, words.size() - at));
               const auto row_of = [&](size_t i) { return row + at + i; };
               uint32_t* const ids = &groups.ids[row + at];
               if (presence == nullptr || presence->everywhere()) {
                 numbering.add(some, [](size_t) { return true; }, row_of, ids);
               } else {
                 numbering.add(some, [&](size_t i) { return presence->has(at + i); }, row_of, ids);
               }
             }
           });
    }
    stretches[stretch] = std::make_unique<Own>(std::move(numbering));
  });
  auto& all = *stretches.front();
  std::vector<std::vector<uint32_t>> renumbered(count);
  for (size_t stretch = 1; stretch < count; ++stretch) {
    const auto& own = *stretches[stretch];
    renumbered[stretch].resize(own.keys.size());
    for (size_t at = 0; at < own.keys.size(); at += kStep) {
      all.add(
          std::span(own.keys).subspan(at, std::min(kStep, own.keys.size() - at)),
          [&](size_t i) { return at + i != own.null_number; },
          [&](size_t i) { return own.firsts[at + i]; }, &renumbered[stretch][at]);
    }
  }
  for_each_block(count > 1 ? rows : 0, [&](size_t first, size_t end) {
    if (first < length) return;
    const uint32_t* const numbers = renumbered[first / length].data();
    for (uint32_t& id : std::span(&groups.ids[first], end - first)) id = numbers[id];
  });
  groups.firsts = std::move(all.firsts);
  groups.has_null.assign(groups.count(), 0);
  if (all.null_number != kNoRow) groups.has_null[all.null_number] = 1;
  return groups;
}

// Calls `use(first row, array)` for the chunks that hold some rows of a key.
template <class Use>
void for_each_piece(const Key& key, size_t first, size_t end, Use use) {
  size_t start = 0;
  for (const Column& column : key) {
    const size_t from = std::max(first, start);
    const size_t to = std::min<size_t>(end, start + column->length());
    if (from < to) {
      const Column some = column->Slice(from - start, to - from);
      for (size_t row = from; const Array& chunk : some->chunks()) {
        if (chunk->length() > 0) use(std::exchange(row, row + chunk->length()), chunk);
      }
    }
    start += column->length();
  }
}

// Text past 12 bytes stands for itself by 96 bits of a seeded hash.
ShortText word_of(std::string_view text, bool padded) {
  if (text.size() <= ShortText::kMaxSize) [[likely]] {
    return padded ? ShortText::load(text.data(), text.size()) : ShortText::copy(text);
  }
  const XXH128_hash_t hash = XXH3_128bits_withSeed(text.data(), text.size(), hash_seed());
  return {hash.high64 << 32 | UINT32_MAX, hash.low64};
}

template <class Texts>
void read_words(const arrow::Array& array, std::vector<ShortText>& words) {
  const auto& texts = static_cast<const Texts&>(array);
  words.resize(texts.length());
  const char* last_padded = nullptr;
  if constexpr (!std::is_same_v<Texts, arrow::StringViewArray>) {
    const std::string_view last = texts.GetView(texts.length() - 1);
    last_padded = last.data() + last.size();
  }
  const Presence presence(array);
  for (size_t i = 0; i < words.size(); ++i) {
    if (last_padded == nullptr && !presence.has(i)) continue;
    const std::string_view text = texts.GetView(i);
    words[i] = word_of(text, last_padded == nullptr || last_padded - text.data() >= 12);
  }
}

Groups group_texts(size_t rows, const Key& key) {
  const auto read = [&](size_t first, size_t end, const auto& use) {
    thread_local std::vector<ShortText> words;
    for_each_piece(key, first, end, [&](size_t row, Array piece) {
      if (piece->type_id() == arrow::Type::STRING_VIEW) {
        read_words<arrow::StringViewArray>(*piece, words);
      } else if (piece->type_id() == arrow::Type::STRING) {
        read_words<arrow::StringArray>(*piece, words);
      } else {
        piece = convert(piece, arrow::large_utf8()).make_array();
        read_words<arrow::LargeStringArray>(*piece, words);
      }
      const Presence presence(*piece);
      use(row, words, &presence);
    });
  };
  return number_rows<ShortText>(rows, [] { return HashTable<ShortText>(); }, read);
}

template <class Read>
Groups group_integers(size_t rows, int64_t least, int64_t most, Read read) {
  const uint64_t span = static_cast<uint64_t>(most) - static_cast<uint64_t>(least);
  if (least <= most && span <= 2 * rows + 256) {
    return number_rows<uint64_t>(rows, [=] { return DirectTable(least, span + 1); }, read);
  }
  return number_rows<uint64_t>(rows, [] { return HashTable<uint64_t>(); }, read);
}

// Equal values get equal 64 bits.
Array as_words(const Array& piece, const Type& type, bool all_unsigned) {
  if (all_unsigned) return piece;
  const Datum values = convert(piece, type);
  // Adding zero turns -0 into 0.
  if (kind_of(type) == Kind::kFloat) {
    return nan_to_null(call("add", {values, Datum(0.0)})).make_array();
  }
  return as_integers(values.make_array());
}

Groups group_numbers(size_t rows, const Key& key, const Type& type) {
  const bool all_unsigned = std::ranges::all_of(
      key, [](const Column& column) { return column->type()->id() == arrow::Type::UINT64; });
  const auto read = [&](size_t first, size_t end, const auto& use) {
    for_each_piece(key, first, end, [&](size_t row, const Array& piece) {
      const Array words = as_words(piece, type, all_unsigned);
      const Presence presence(*words);
      use(row, std::span(words->data()->GetValues<uint64_t>(1), words->length()), &presence);
    });
  };
  std::mutex mutex;
  int64_t least = INT64_MAX;
  int64_t most = INT64_MIN;
  for_each_block(kind_of(type) == Kind::kFloat ? 0 : rows, [&](size_t first, size_t end) {
    read(first, end, [&](size_t, std::span<const uint64_t> words, const Presence* presence) {
      int64_t low = INT64_MAX;
      int64_t high = INT64_MIN;
      for (size_t i = 0; i < words.size(); ++i) {
        if (!presence->has(i)) continue;
        low = std::min<int64_t>(low, words[i]);
        high = std::max<int64_t>(high, words[i]);
      }
      const std::scoped_lock lock(mutex);
      least = std::min(least, low);
      most = std::max(most, high);
    });
  });
  return group_integers(rows, least, most, read);
}

// Whole decimals, which a double could confuse. They go by their digits.
bool has_long_ids(const Key& key) {
  const auto is_whole_decimal = [](const Column& column) {
    const auto* const type = dynamic_cast<const arrow::DecimalType*>(column->type().get());
    return type != nullptr && type->scale() == 0;
  };
  return std::ranges::any_of(key, is_whole_decimal) &&
         std::ranges::all_of(key, [&](const Column& column) {
           return is_whole_decimal(column) || arrow::is_integer(column->type()->id());
         });
}

Groups group_by_key(size_t rows, const Key& key) {
  const Type type = key_type(key);
  return kind_of(type) == Kind::kText || has_long_ids(key) ? group_texts(rows, key)
                                                           : group_numbers(rows, key, type);
}

}  // namespace

uint64_t hash_seed() {
  static const uint64_t seed = uint64_t{std::random_device()()} << 32 | std::random_device()();
  return seed;
}

Groups Groups::part(size_t first, size_t count) const {
  Groups some = *this;
  some.rows = count;
  if (has_keys()) some.ids = ids.part(first, count);
  return some;
}

Type key_type(const Key& key) {
  const Type first = working_type(key.front()->type());
  const Type last = working_type(key.back()->type());
  const Type type = common_type(first, last);
  if (!type) fail("keys of {} and of {} cannot be matched", type_name(first), type_name(last));
  if (kind_of(type) == Kind::kOther) fail("a key cannot be of {}", type->ToString());
  return kind_of(type) == Kind::kNull ? arrow::int64() : type;
}

Groups regroup(const Groups& groups, const Key& key) {
  Groups own = group_by_key(groups.rows, key);
  if (!groups.has_keys()) return own;
  const auto read = [&](size_t first, size_t end, const auto& use) {
    thread_local std::vector<uint64_t> pairs;
    pairs.resize(end - first);
    for (size_t row = first; row < end; ++row) {
      pairs[row - first] = groups.ids[row] * own.count() + own.ids[row];
    }
    use(first, pairs, nullptr);
  };
  Groups both = group_integers(groups.rows, 0, groups.count() * own.count(), read);
  for (size_t group = 0; group < both.count(); ++group) {
    const uint32_t row = both.firsts[group];
    both.has_null[group] = groups.has_null[groups.ids[row]] | own.has_null[own.ids[row]];
  }
  return both;
}

Groups group_rows(size_t rows, std::span<const Key> keys) {
  check_row_count(rows);
  Groups groups(rows);
  for (const Key& key : keys) groups = regroup(groups, key);
  return groups;
}

}  // namespace tidemill::expr
