#include "sparse/keys.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <concepts>

#include "base/error.h"
#include "sparse/cells.h"
#include "sparse/plain_text.h"

namespace tidemill::sparse {
namespace {

// A length known when compiling leaves XXH3 no branches, once it is flattened into the caller.
template <class Fixed>
uint64_t hash(Fixed value, uint64_t seed) {
  return XXH3_64bits_withSeed(&value, sizeof value, seed);
}

// Appends without a capacity check for each key: there is always room for one key per value.
class KeyWriter {
 public:
  KeyWriter(const Cells& cells, FeatureKeys& out) : out_(out) {
    out.multi_valued = cells.from_lists();
    out.capped_rows = 0;
    out.fractions = 0;
    resize(cells.size());
  }

  void add(uint32_t row, uint64_t key, bool present = true) {
    keys_[size_] = key;
    rows_[size_] = row;
    size_ += present ? 1 : 0;
  }

  template <class KeyOf>
  void add_cell(uint32_t row, std::string_view cell, KeyOf key_of) {
    if (cell.find(kValueSeparator) != std::string_view::npos) {
      out_.multi_valued = true;
      resize(out_.keys.size() + std::ranges::count(cell, kValueSeparator));
    }
    split_cell(cell, [&](std::string_view value) {
      const std::optional<uint64_t> key = key_of(value);
      add(row, key.value_or(0), key.has_value());
    });
  }

  void finish() { resize(size_); }

 private:
  void resize(size_t size) {
    out_.keys.resize(size);
    out_.rows.resize(size);
    keys_ = out_.keys.data();
    rows_ = out_.rows.data();
  }

  FeatureKeys& out_;
  uint64_t* keys_ = nullptr;
  uint32_t* rows_ = nullptr;
  size_t size_ = 0;
};

constexpr ShortText kNotShort = {ShortText::kMaxSize + 1};

ShortText short_text(RawText text) {
  if (text.size > ShortText::kMaxSize) {
    [[unlikely]] return kNotShort;
  }
  return text.padded ? ShortText::load(text.data, text.size) : ShortText::copy(text.view());
}

const auto kSmallIntegers = [] {
  std::array<ShortText, 10'000> texts;
  for (size_t i = 0; i < texts.size(); ++i) texts[i] = ShortText::copy(std::to_string(i));
  return texts;
}();

template <std::integral Integer>
ShortText short_text(Integer number) {
  if (static_cast<uint64_t>(number) < kSmallIntegers.size()) return kSmallIntegers[number];
  const fmt::format_int digits(number);
  return short_text(RawText{digits.data(), static_cast<uint32_t>(digits.size()), false});
}

template <std::floating_point Float>
ShortText short_text(Float number) {
  if (std::isnan(number)) return {};
  if (std::abs(number) >= 0x1p62) return kNotShort;
  const auto whole = static_cast<int64_t>(number);
  return static_cast<Float>(whole) == number ? short_text(whole) : kNotShort;
}

// One for each value of `cells`.
[[gnu::flatten]] std::span<const ShortText> short_texts(const Cells& cells) {
  if (const ShortText* const views = cells.views()) return {views, cells.size()};
  thread_local std::vector<ShortText> copies;
  copies.resize(std::max(copies.size(), cells.size()));
  Cells slots = cells;
  const bool nulls_ignored = slots.ignore_nulls();
  const ShortText* texts = slots.views();
  if (texts == nullptr) {
    texts = copies.data();
    ShortText* next = copies.data();
    slots.for_each([&](uint32_t, auto value) { *next++ = short_text(value); });
  }
  if (!nulls_ignored) return {texts, cells.size()};
  cells.clear_nulls({texts, cells.size()}, copies.data());
  return {copies.data(), cells.size()};
}

// Keys short, plain values in passes that have no branches. `owners` has the row of each, or is
// null if that is its position. False, with `out` untouched, for any other values.
[[gnu::flatten]] bool key_plain(std::span<const ShortText> texts, const uint32_t* owners,
                                uint64_t seed, FeatureKeys& out) {
  if (!all_plain(texts)) return false;
  out.keys.resize(texts.size());
  out.rows.resize(texts.size());
  uint64_t* const keys = out.keys.data();
  uint32_t* const rows = out.rows.data();
  size_t size = 0;
  for (uint32_t i = 0; i < texts.size(); ++i) {
    const ShortText text = texts[i];
    keys[size] = hash(text, seed);
    rows[size] = i;
    size += text.head != 0 ? 1 : 0;
  }
  out.keys.resize(size);
  out.rows.resize(size);
  if (owners != nullptr) {
    for (uint32_t& row : out.rows) row = owners[row];
  }
  return true;
}

// The length of the value at `text`, or 16 if it is longer. Reads 16 bytes.
uint32_t value_length(const char* text) {
  constexpr uint64_t kEachByte = 0x0101010101010101;
  const auto before_separator = [](uint64_t word) {
    word ^= kEachByte * kValueSeparator;
    return static_cast<uint32_t>(std::countr_zero((word - kEachByte) & ~word & kEachByte << 7)) / 8;
  };
  const uint32_t first = before_separator(ShortText::read<uint64_t>(text));
  return first < 8 ? first : 8 + before_separator(ShortText::read<uint64_t>(text + 8));
}

// As key_plain(), for cells of several values.
bool key_split_cells(const Cells& cells, uint64_t seed, FeatureKeys& out) {
  thread_local std::vector<ShortText> texts;
  thread_local std::vector<uint32_t> owners;
  std::string padded;
  size_t count = 0;
  bool all_short = true;
  cells.for_each([&]<class Value>(uint32_t row, Value value) {
    if constexpr (std::is_same_v<Value, RawText>) {
      if (!all_short) return;
      padded.assign(value.view()).append(16, kValueSeparator);
      if (texts.size() < count + value.size) {
        texts.resize(count + value.size);
        owners.resize(texts.size());
      }
      const char* at = padded.data();
      ShortText* const first = texts.data() + count;
      ShortText* next = first;
      for (const char* const end = at + value.size; at < end;) {
        const uint32_t length = value_length(at);
        if (length > ShortText::kMaxSize) {
          all_short = false;
          return;
        }
        *next++ = ShortText::load(at, length);
        at += length + 1;
      }
      std::fill_n(owners.data() + count, next - first, row);
      count += next - first;
    } else {
      all_short = false;
    }
  });
  if (!all_short || !key_plain({texts.data(), count}, owners.data(), seed, out)) return false;
  out.multi_valued = true;
  return true;
}

}  // namespace

size_t FeatureKeys::rows_with_keys() const {
  if (!multi_valued) return size();
  size_t count = 0;
  for (size_t i = 0; i < size(); ++i) count += i == 0 || rows[i] != rows[i - 1] ? 1 : 0;
  return count;
}

FeatureKeys FeatureKeys::slice(uint32_t first, uint32_t count) const {
  const auto begin = std::ranges::lower_bound(rows, first) - rows.begin();
  const auto end = std::ranges::lower_bound(rows, first + count) - rows.begin();
  FeatureKeys part{.keys = {keys.begin() + begin, keys.begin() + end},
                   .rows = {rows.begin() + begin, rows.begin() + end},
                   .space = space,
                   .multi_valued = multi_valued};
  for (uint32_t& row : part.rows) row -= first;
  return part;
}

uint64_t seed_for(std::string_view name) {
  const std::string folded = lower(name);
  return XXH3_64bits(folded.data(), folded.size());
}

[[gnu::flatten]] uint64_t value_key(std::string_view value, uint64_t seed) {
  if (value.size() <= ShortText::kMaxSize) return hash(ShortText::copy(value), seed);
  return XXH3_64bits_withSeed(value.data(), value.size(), seed);
}

uint32_t bucket_of(double number) {
  // The sign, exponent and top mantissa bit: exact everywhere, which a logarithm is not.
  // Adding zero turns -0 into 0.
  return std::bit_cast<uint32_t>(static_cast<float>(number) + 0.0F) >> 22;
}

void key_values(const Cells& cells, uint64_t seed, FeatureKeys& out) {
  KeyWriter writer(cells, out);
  if (key_plain(short_texts(cells), cells.rows(), seed, out) || key_split_cells(cells, seed, out)) {
    return;
  }
  const auto key_of = [&](std::string_view value) {
    const size_t point = value.find_first_not_of("-0123456789");
    out.fractions +=
        point < value.size() && value[point] == '.' && all_digits(value.substr(point + 1)) ? 1 : 0;
    return value_key(value, seed);
  };
  cells.for_each([&]<class Value>(uint32_t row, Value value) {
    if constexpr (std::is_same_v<Value, RawText>) {
      writer.add_cell(row, value.view(), key_of);
    } else if constexpr (std::is_integral_v<Value>) {
      const fmt::format_int digits(value);
      writer.add(row, key_of({digits.data(), digits.size()}));
    } else if (!std::isnan(value)) {
      writer.add(row, key_of(number_text(value)));
    }
  });
  writer.finish();
}

void key_buckets(const Cells& cells, uint64_t seed, std::string_view column, FeatureKeys& out) {
  KeyWriter writer(cells, out);
  cells.for_each([&]<class Value>(uint32_t row, Value value) {
    const auto add = [&](double number) {
      writer.add(row, hash(bucket_of(number), seed), !std::isnan(number));
    };
    if constexpr (!std::is_same_v<Value, RawText>) {
      add(static_cast<double>(value));
    } else if (const std::optional<double> whole_cell = to_number(value.view())) {
      add(*whole_cell);
    } else {
      writer.add_cell(row, value.view(), [&](std::string_view text) -> std::optional<uint64_t> {
        const std::optional<double> number = to_number(text);
        if (!number) {
          throw RowError(row, fmt::format("column {} is numeric, but {} is not a number; to key "
                                          "the column by value, train with it in categorical",
                                          quote(column), quote(text)));
        }
        if (std::isnan(*number)) return std::nullopt;
        return hash(bucket_of(*number), seed);
      });
    }
  });
  writer.finish();
}

[[gnu::flatten]] void key_cross(const FeatureKeys& left, const FeatureKeys& right,
                                FeatureKeys& out) {
  out.keys.clear();
  out.rows.clear();
  out.multi_valued = left.multi_valued || right.multi_valued;
  out.capped_rows = 0;
  out.fractions = 0;
  for (size_t l = 0, r = 0; l < left.size();) {
    const uint32_t row = left.rows[l];
    while (r < right.size() && right.rows[r] < row) ++r;
    const size_t first_left = l;
    const size_t first_right = r;
    while (l < left.size() && left.rows[l] == row) ++l;
    while (r < right.size() && right.rows[r] == row) ++r;
    const size_t rights = r - first_right;
    const size_t pairs = (l - first_left) * rights;
    out.capped_rows += pairs > kMaxCrossKeys ? 1 : 0;
    for (size_t made = 0, i = first_left, j = first_right; made < std::min(pairs, kMaxCrossKeys);
         ++made) {
      out.keys.push_back(hash(std::array{left.keys[i], right.keys[j]}, 0));
      out.rows.push_back(row);
      if (++j == r) {
        j = first_right;
        ++i;
      }
    }
  }
  out.capped_rows = std::max(out.capped_rows, left.capped_rows);
}

}  // namespace tidemill::sparse
