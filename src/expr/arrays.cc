#include "expr/arrays.h"

#include <arrow/array/concatenate.h>
#include <arrow/array/util.h>
#include <arrow/chunked_array.h>
#include <arrow/util/bitmap_ops.h>
#include <sys/mman.h>

#include <cstring>

#include "base/arrow_status.h"
#include "expr/kernels.h"
#include "expr/tasks.h"

namespace tidemill::expr {

void check_row_count(uint64_t rows) {
  if (rows > INT32_MAX) fail("that is {} rows, and a table in memory may have 2^31 - 1", rows);
}

std::shared_ptr<arrow::Buffer> allocate(size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  const bool large = bytes >= 2 * kHugePage;
  std::shared_ptr<arrow::Buffer> buffer = unwrap(arrow::AllocateBuffer(bytes), "a column");
  if (large) {
    // Small pages would cost more in faults and misses than most kernels do.
    const size_t before = reinterpret_cast<uintptr_t>(buffer->data()) % 4096;
    ::madvise(buffer->mutable_data() - before, bytes + before, MADV_HUGEPAGE);
  }
  return buffer;
}

Validity::Validity(size_t rows) : bits_((rows + 7) / 8) {
  std::fill_n(bits_.data(), bits_.size(), 0xFF);
}

Array Validity::finish(const Type& type, size_t rows, arrow::BufferVector others) const {
  const int64_t nulls = rows - arrow::internal::CountSetBits(bits_.data(), 0, rows);
  others.insert(others.begin(), nulls > 0 ? bits_.buffer() : nullptr);
  return arrow::MakeArray(arrow::ArrayData::Make(type, rows, std::move(others), nulls));
}

Array row_number_array(const Values<uint32_t>& rows) {
  const Validity validity(rows.size());
  for_each_block(rows.size(), [&](size_t first, size_t end) {
    if (std::count(&rows[first], rows.data() + end, kNoRow) == 0) return;
    for (size_t row = first; row < end; ++row) {
      validity.data()[row / 8] ^= (rows[row] == kNoRow ? 1 : 0) << row % 8;
    }
  });
  return validity.finish(arrow::uint32(), rows.size(), {rows.buffer()});
}

Array read_rows(const Column& column, size_t first, size_t count, const Type& type) {
  if (count == 0) return unwrap(arrow::MakeEmptyArray(type), "a column");
  arrow::ArrayVector pieces = column->Slice(first, count)->chunks();
  for (Array& piece : pieces) {
    if (!piece->type()->Equals(type)) piece = convert(piece, type).make_array();
  }
  return pieces.size() == 1 ? pieces.front() : unwrap(arrow::Concatenate(pieces), "a column");
}

}  // namespace tidemill::expr
