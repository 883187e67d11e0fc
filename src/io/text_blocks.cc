#include "io/text_blocks.h"

#include <arrow/buffer.h>
#include <arrow/csv/chunker.h>
#include <arrow/io/interfaces.h>

#include <algorithm>

#include "base/arrow_status.h"
#include "base/text.h"

namespace tidemill::io {
namespace {

// A block should stay in the core's cache, yet have enough rows to repay the work done per column.
constexpr size_t kLinesPerBlock = 2048;
constexpr size_t kSmallestBlock = 64 << 10;
constexpr size_t kLargestBlock = 4 << 20;

int64_t count_lines(std::string_view text, int64_t newlines) {
  return newlines > 0 ? newlines : std::ranges::count(text, '\r');
}

}  // namespace

int64_t TextBlock::line_at(size_t offset) const {
  const char line_end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  return first_line + std::ranges::count(text.substr(0, offset), line_end);
}

void TextBlock::require_utf8(std::string_view source) const {
  if (is_utf8(text)) return;
  size_t start = 0;
  for (size_t end = 0; (end = text.find('\n', start)) != std::string_view::npos; start = end + 1) {
    if (!is_utf8(text.substr(start, end - start))) break;
  }
  fail("{}, line {}: the text is not UTF-8; save the file as UTF-8", source, line_at(start));
}

TextBlocks::TextBlocks(std::shared_ptr<arrow::io::InputStream> stream, std::string name)
    : stream_(std::move(stream)), name_(std::move(name)), block_bytes_(kSmallestBlock) {}

std::string_view TextBlocks::peek(size_t size) {
  const size_t had = ahead_.size();
  if (had < size) {
    ahead_.resize(size);
    const auto missing = static_cast<int64_t>(size - had);
    ahead_.resize(had + unwrap(stream_->Read(missing, ahead_.data() + had), name_));
  }
  return std::string_view(ahead_).substr(0, size);
}

void TextBlocks::skip(size_t size) {
  line_ += survey(peek(size)).newlines;
  ahead_.erase(0, size);
}

size_t TextBlocks::whole_lines(std::string_view text, Dialect dialect) const {
  auto options = arrow::csv::ParseOptions::Defaults();
  options.delimiter = dialect.delimiter;
  options.quote_char = dialect.quote;
  options.newlines_in_values = dialect.quoting;
  std::shared_ptr<arrow::Buffer> whole;
  std::shared_ptr<arrow::Buffer> rest;
  const auto chunker = arrow::csv::MakeChunker(options);
  check(chunker->Process(std::make_shared<arrow::Buffer>(text), &whole, &rest), name_);
  return whole->size();
}

std::optional<TextBlock> TextBlocks::next(Dialect dialect) {
  for (size_t size = ahead_.size() + block_bytes_;; size *= 2) {
    size = std::min(size, kMaxRowBytes);
    TextBlock block{.first_line = line_};
    block.buffer = unwrap(arrow::AllocateBuffer(static_cast<int64_t>(size + kTextPadding)), name_);
    char* const data = block.buffer->mutable_data_as<char>();
    size_t filled = ahead_.copy(data, ahead_.size());
    filled += unwrap(stream_->Read(static_cast<int64_t>(size - filled), data + filled), name_);
    if (filled == 0) return std::nullopt;
    std::fill_n(data + filled, kTextPadding, '\0');

    const std::string_view text(data, filled);
    const TextSurvey found = survey(text);
    block.has_quote = (found.has_quote || dialect.quote != '"') && dialect.quoting;
    const size_t whole =
        filled < size ? filled
                      : whole_lines(text, {dialect.delimiter, block.has_quote, dialect.quote});
    ahead_ = text.substr(whole);
    if (whole > 0) {
      block.text = text.substr(0, whole);
      const int64_t lines = count_lines(block.text, found.newlines - survey(ahead_).newlines);
      line_ += lines;
      block_bytes_ = std::clamp(whole / std::max<size_t>(lines, 1) * kLinesPerBlock, kSmallestBlock,
                                kLargestBlock);
      return block;
    }
    if (size >= kMaxRowBytes) {
      fail("{}, line {}: the row is longer than the limit of 16 MiB{}", name_, line_,
           block.has_quote ? fmt::format("; {}", kQuotingHint) : "");
    }
  }
}

}  // namespace tidemill::io
