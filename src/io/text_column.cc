#include "io/text_column.h"

#include <arrow/array/data.h>
#include <arrow/buffer.h>

#include <limits>

#include "base/arrow_status.h"

namespace tidemill::io {

TextColumn::TextColumn(int64_t rows, std::shared_ptr<arrow::Buffer> block)
    : rows_(rows),
      block_(std::move(block)),
      view_buffer_(unwrap(arrow::AllocateBuffer(rows * int64_t{sizeof(ShortText)}), "a column")),
      views_(view_buffer_->mutable_data_as<ShortText>()) {}

ShortText TextColumn::copy_long(std::string_view text) {
  if (copies_.size() + text.size() > std::numeric_limits<int32_t>::max()) {
    fail("a column has more than 2 GB of text in {} rows", rows_);
  }
  const size_t offset = copies_.size();
  copies_ += text;
  return ShortText::refer(text.data(), static_cast<uint32_t>(text.size()), kCopies, offset);
}

void TextColumn::spread(int64_t count, std::span<const int16_t> present) {
  for (int64_t row = rows_ - 1; row >= 0; --row) {
    const bool has_value = present[row] == 1;
    count -= has_value ? 1 : 0;
    const ShortText value = views_[count];
    const uint64_t mask = -uint64_t{has_value};
    views_[row] = {value.head & mask, value.tail & mask};
  }
}

std::shared_ptr<arrow::ArrayData> TextColumn::finish(std::shared_ptr<arrow::DataType> type,
                                                     std::shared_ptr<arrow::Buffer> validity) {
  arrow::BufferVector buffers = {std::move(validity), std::move(view_buffer_),
                                 arrow::Buffer::FromString(std::move(copies_))};
  if (block_) buffers.push_back(std::move(block_));
  return arrow::ArrayData::Make(std::move(type), rows_, std::move(buffers));
}

}  // namespace tidemill::io
