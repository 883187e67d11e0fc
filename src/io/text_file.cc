#include "io/text_file.h"

#include <arrow/io/buffered.h>
#include <arrow/io/compressed.h>
#include <arrow/util/compression.h>

#include "base/arrow_status.h"
#include "base/text.h"

namespace tidemill::io {
namespace {

std::shared_ptr<arrow::io::InputStream> decompressed(
    const std::shared_ptr<arrow::io::BufferedInputStream>& stored, const std::string& name) {
  static const auto kGzip = unwrap(arrow::util::Codec::Create(arrow::Compression::GZIP), "gzip");
  static const auto kZstd = unwrap(arrow::util::Codec::Create(arrow::Compression::ZSTD), "zstd");
  const std::string_view magic = unwrap(stored->Peek(4), name);
  const bool is_gzip = magic.starts_with("\x1F\x8B");
  // The second is the skippable frame that parallel zstd starts with.
  const bool is_zstd = magic == "\x28\xB5\x2F\xFD" || magic == "\x50\x2A\x4D\x18";
  if (!is_gzip && !is_zstd) return stored;
  return unwrap(arrow::io::CompressedInputStream::Make((is_gzip ? kGzip : kZstd).get(), stored),
                name);
}

void refuse_other_formats(std::string_view start, const std::string& name) {
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF")) {
    fail("{} is UTF-16 text; save it as UTF-8", name);
  }
  if (start.starts_with("PK\x03\x04")) {
    fail("{} is a zip file or a workbook; unpack it, or save it as CSV", name);
  }
  if (start.find('\0') != std::string_view::npos) {
    fail(
        "{} has NUL bytes: it is not CSV, JSON lines or Parquet, plain or compressed with gzip or "
        "zstd",
        name);
  }
  const std::string_view text = trim(start);
  if (text.starts_with('[') && trim(text.substr(1)).starts_with('{')) {
    fail("{} is one JSON array; write an object on each line, as `jq -c '.[]'` does", name);
  }
}

}  // namespace

std::optional<TextBlocks> open_text(const std::shared_ptr<arrow::io::BufferedInputStream>& stored,
                                    const std::string& name) {
  TextBlocks blocks(decompressed(stored, name), name);
  // The magic word and the first byte of a page header or footer, which no CSV header has.
  if (blocks.peek(5) == "PAR1\x15") return std::nullopt;
  if (blocks.peek(kByteOrderMark.size()) == kByteOrderMark) blocks.skip(kByteOrderMark.size());
  refuse_other_formats(blocks.peek(1024), name);
  return blocks;
}

}  // namespace tidemill::io
