#pragma once

#include <arrow/io/type_fwd.h>
#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "io/text_scan.h"

namespace tidemill::io {

constexpr size_t kMaxRowBytes = 16 << 20;
constexpr std::string_view kQuotingHint = "if quotes are plain text in this file, turn quoting off";

// Whole lines of a text file, followed by kTextPadding readable bytes.
struct TextBlock {
  std::shared_ptr<arrow::Buffer> buffer;
  std::string_view text;
  int64_t first_line = 1;
  bool has_quote = false;

  int64_t line_at(size_t offset) const;
  void require_utf8(std::string_view source) const;
};

// Cuts a stream into blocks that can be decoded independently. Not thread-safe.
class TextBlocks {
 public:
  TextBlocks(std::shared_ptr<arrow::io::InputStream> stream, std::string name);

  // The next `size` bytes, or fewer at the end, left in place. Valid until the next call.
  std::string_view peek(size_t size);
  void skip(size_t size);
  // Newlines in quoted cells do not end a line. Returns nothing at the end.
  std::optional<TextBlock> next(Dialect dialect);

 private:
  size_t whole_lines(std::string_view text, Dialect dialect) const;

  std::shared_ptr<arrow::io::InputStream> stream_;
  std::string name_;
  std::string ahead_;
  int64_t line_ = 1;
  size_t block_bytes_;
};

}  // namespace tidemill::io
