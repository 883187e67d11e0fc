#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/short_text.h"

namespace tidemill::io {

// Builds an Arrow string-view array of a known length. Every row must be set.
class TextColumn {
 public:
  // Long values may point into `block` in place of being copied.
  explicit TextColumn(int64_t rows, std::shared_ptr<arrow::Buffer> block = nullptr);

  void set(int64_t row, ShortText text) { views_[row] = text; }
  void set_copy(int64_t row, std::string_view text) {
    views_[row] = text.size() <= ShortText::kMaxSize ? ShortText::copy(text) : copy_long(text);
  }
  template <class Texts>
  void set_copies(int64_t first_row, const Texts& texts) {
    for (const auto& text : texts) set_copy(first_row++, std::string_view(text));
  }
  // Moves the first `count` values to the rows whose `present` is 1, and empties the others.
  void spread(int64_t count, std::span<const int16_t> present);
  // The text at `offset` of the block, which starts at `block` and is padded by 12 bytes.
  void set_from_block(int64_t row, const char* block, uint32_t offset, uint32_t size) {
    views_[row] = size <= ShortText::kMaxSize
                      ? ShortText::load(block + offset, size)
                      : ShortText::refer(block + offset, size, kBlock, offset);
  }

  std::shared_ptr<arrow::ArrayData> finish(std::shared_ptr<arrow::DataType> type,
                                           std::shared_ptr<arrow::Buffer> validity = nullptr);

 private:
  static constexpr uint32_t kCopies = 0;
  static constexpr uint32_t kBlock = 1;

  ShortText copy_long(std::string_view text);

  int64_t rows_;
  std::shared_ptr<arrow::Buffer> block_;
  std::shared_ptr<arrow::Buffer> view_buffer_;
  ShortText* views_;
  std::string copies_;
};

}  // namespace tidemill::io
