#include "expr/filter.h"

#include <arrow/array/util.h>
#include <arrow/chunked_array.h>
#include <arrow/type_traits.h>
#include <arrow/util/bitmap_ops.h>

#include <numeric>

#include "expr/take.h"
#include "expr/tasks.h"

namespace tidemill::expr {

Filter::Filter(const Array& mask)
    : size_(mask->length()), bits_(size_ / 64 + 1), starts_(size_ / kBlockRows + 2) {
  auto* const bytes = bits_.buffer()->mutable_data();
  const uint8_t* const flags = mask->data()->GetValues<uint8_t>(1, 0);
  const int64_t offset = mask->offset();
  bits_[size_ / 64] = 0;
  if (mask->null_count() > 0) {
    arrow::internal::BitmapAnd(flags, offset, mask->null_bitmap_data(), offset, size_, 0, bytes);
  } else {
    arrow::internal::CopyBitmap(flags, offset, size_, bytes, 0);
  }
  bits_[size_ / 64] &= (uint64_t{1} << size_ % 64) - 1;
  for (size_t first = 0; first < size_; first += kBlockRows) {
    starts_[first / kBlockRows + 1] =
        arrow::internal::CountSetBits(bytes, first, std::min(kBlockRows, size_ - first));
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
}

template <class Visit>
void Filter::for_each_kept(size_t first, size_t end, Visit visit) const {
  size_t place = starts_[first / kBlockRows];
  for (size_t row = first; row < end; row += 64) {
    for (uint64_t word = bits_[row / 64]; word != 0; word &= word - 1) {
      visit(row + std::countr_zero(word), place++);
    }
  }
}

template <class Number>
Array Filter::numbers() const {
  const Values<Number> kept(starts_.back());
  for_each_block(size_, [&](size_t first, size_t end) {
    for_each_kept(first, end, [to = kept.data()](size_t row, size_t place) { to[place] = row; });
  });
  const Type type = arrow::CTypeTraits<Number>::type_singleton();
  return arrow::MakeArray(arrow::ArrayData::Make(type, kept.size(), {nullptr, kept.buffer()}, 0));
}

Array Filter::rows() const { return numbers<uint32_t>(); }
Array Filter::positions() const { return numbers<int64_t>(); }

Column Filter::apply(const Column& values) const {
  const Type& type = values->type();
  if (!in_words(type) || values->null_count() > 0) return take_rows(values, rows());
  const Values<uint64_t> kept(starts_.back());
  for_each_block(size_, [&](size_t first, size_t end) {
    const Array block = read_rows(values, first, end - first, type);
    const uint64_t* const from = block->data()->GetValues<uint64_t>(1);
    for_each_kept(first, end, [=, to = kept.data()](size_t row, size_t place) {
      to[place] = from[row - first];
    });
  });
  return std::make_shared<arrow::ChunkedArray>(
      arrow::MakeArray(arrow::ArrayData::Make(type, kept.size(), {nullptr, kept.buffer()}, 0)));
}

}  // namespace tidemill::expr
