#include "expr/take.h"

#include <arrow/array/array_primitive.h>
#include <arrow/array/concatenate.h>
#include <arrow/array/util.h>
#include <arrow/chunked_array.h>

#include "base/arrow_status.h"
#include "expr/arrays.h"
#include "expr/chunks.h"
#include "expr/kernels.h"
#include "expr/tasks.h"

namespace tidemill::expr {
namespace {

using Rows = std::span<const uint32_t>;

// Arrow's own kernel neither prefetches nor uses threads.
template <class Word>
Array take_words(const arrow::Array& array, Rows rows, Word absent = {}) {
  constexpr size_t kAhead = 32;
  const Word* const from = array.data()->GetValues<Word>(1);
  const Presence presence(array);
  const Values<Word> words(rows.size());
  const Validity validity(rows.size());
  for_each_block(rows.size(), [&](size_t first, size_t end) {
    Word* const to = words.data();
    uint8_t* const bits = validity.data();
    for (size_t i = first; i < end; ++i) {
      __builtin_prefetch(from + static_cast<int32_t>(rows[std::min(i + kAhead, end - 1)]));
      if (rows[i] != kNoRow && presence.has(rows[i])) [[likely]] {
        to[i] = from[rows[i]];
      } else {
        to[i] = absent;
        bits[i / 8] ^= 1 << i % 8;
      }
    }
  });
  // A view's long texts stay where they are.
  arrow::BufferVector buffers(array.data()->buffers.begin() + 1, array.data()->buffers.end());
  buffers.front() = words.buffer();
  return validity.finish(array.type(), rows.size(), std::move(buffers));
}

Array take_from_chunks(const Chunks<uint64_t>& chunks, const Type& type, Rows rows) {
  constexpr size_t kAhead = 64;
  const uint64_t absent =
      type->id() == arrow::Type::DOUBLE ? std::bit_cast<uint64_t>(double{NAN}) : 0;
  const Values<uint64_t> words(rows.size());
  const Validity validity(rows.size());
  for_each_block(rows.size(), [&](size_t first, size_t end) {
    std::array<const uint64_t*, kAhead> coming{};
    for (size_t i = first; i < end + kAhead; ++i) {
      const uint64_t*& from = coming[i % kAhead];
      if (i >= first + kAhead) {
        words[i - kAhead] = from != nullptr ? *from : absent;
        if (from == nullptr) validity.data()[(i - kAhead) / 8] ^= 1 << (i - kAhead) % 8;
      }
      from = i < end && rows[i] != kNoRow ? chunks.at(rows[i]) : nullptr;
      __builtin_prefetch(from);
    }
  });
  return validity.finish(type, rows.size(), {words.buffer()});
}

bool is_in_words(const Column& values) {
  return arrow::is_primitive(values->type()->id()) && values->type()->byte_width() == 8;
}

Array take_fixed(const arrow::Array& values, Rows rows) {
  const arrow::Type::type id = values.type_id();
  if (id == arrow::Type::DOUBLE) return take_words<double>(values, rows, NAN);
  if (arrow::is_binary_view_like(id)) return take_words<std::array<uint64_t, 2>>(values, rows);
  const int bytes = arrow::is_primitive(id) ? values.type()->byte_width() : 0;
  return bytes == 8   ? take_words<uint64_t>(values, rows)
         : bytes == 4 ? take_words<uint32_t>(values, rows)
                      : nullptr;
}

arrow::ArrayVector take_pieces(const Array& values, Rows rows) {
  if (values->length() == 0 || rows.empty()) {
    return {unwrap(arrow::MakeArrayOfNull(values->type(), rows.size()), "a column")};
  }
  if (Array whole = take_fixed(*values, rows)) return {whole};
  constexpr size_t kPiece = 8 * kBlockRows;
  arrow::ArrayVector pieces((rows.size() + kPiece - 1) / kPiece);
  for_each_task(pieces.size(), [&](size_t piece) {
    const Values<uint32_t> some(std::min(kPiece, rows.size() - piece * kPiece));
    std::copy_n(&rows[piece * kPiece], some.size(), some.data());
    pieces[piece] = call("array_take", {values, row_number_array(some)}).make_array();
  });
  return pieces;
}

template <class Use>
auto with_rows(const Array& rows, Use use) {
  const Rows numbers(rows->data()->GetValues<uint32_t>(1), rows->length());
  if (rows->null_count() == 0) return use(numbers);
  const Values<uint32_t> marked(numbers.size());
  const Presence presence(*rows);
  for (size_t i = 0; i < numbers.size(); ++i) marked[i] = presence.has(i) ? numbers[i] : kNoRow;
  return use(Rows(marked.data(), marked.size()));
}

}  // namespace

Array take_rows(const Array& values, Rows rows) {
  const arrow::ArrayVector pieces = take_pieces(values, rows);
  return pieces.size() == 1 ? pieces.front() : unwrap(arrow::Concatenate(pieces), "a column");
}

Array take_rows(const Array& values, const Array& rows) {
  return with_rows(rows, [&](Rows numbers) { return take_rows(values, numbers); });
}

Column take_rows(const Column& values, const Array& rows) {
  // All of its text together may be more than 32-bit offsets reach.
  const bool widen = values->num_chunks() > 1 && values->type()->id() == arrow::Type::STRING;
  const Array whole =
      read_rows(values, 0, values->length(), widen ? arrow::large_utf8() : values->type());
  arrow::ArrayVector pieces =
      with_rows(rows, [&](Rows numbers) { return take_pieces(whole, numbers); });
  for (Array& piece : pieces) piece = convert(piece, values->type()).make_array();
  return std::make_shared<arrow::ChunkedArray>(std::move(pieces));
}

Taker taker_of(const Column& values) {
  if (values->num_chunks() < 2 || !is_in_words(values)) {
    return [whole = combined(values)](Rows rows) { return take_rows(whole, rows); };
  }
  return [values, chunks = Chunks<uint64_t>(*values)](Rows rows) {
    return take_from_chunks(chunks, values->type(), rows);
  };
}

Array combined(const Column& values) {
  if (values->num_chunks() < 2 || !is_in_words(values) || values->null_count() > 0) {
    return read_rows(values, 0, values->length(), values->type());
  }
  const Values<uint64_t> words(values->length());
  std::vector<size_t> firsts = {0};
  for (const Array& chunk : values->chunks()) firsts.push_back(firsts.back() + chunk->length());
  for_each_task(values->num_chunks(), [&](size_t i) {
    const arrow::ArrayData& chunk = *values->chunks()[i]->data();
    std::copy_n(chunk.GetValues<uint64_t>(1), chunk.length, words.data() + firsts[i]);
  });
  return arrow::MakeArray(
      arrow::ArrayData::Make(values->type(), values->length(), {nullptr, words.buffer()}, 0));
}

}  // namespace tidemill::expr
