#include "io/output_stream.h"

#include <arrow/io/compressed.h>

#include "base/arrow_status.h"
#include "base/text.h"

namespace tidemill::io {

TextOutput::TextOutput(const Location& location)
    : name_(location.name()), file_(std::make_shared<OutputStream>(location)), stream_(file_) {
  const std::string ending = lower(location.path()).substr(plain_name(location).size());
  if (ending.empty()) return;
  const auto kind = ending == ".gz" ? arrow::Compression::GZIP : arrow::Compression::ZSTD;
  codec_ = unwrap(arrow::util::Codec::Create(kind, /*compression_level=*/1), name_);
  stream_ = unwrap(arrow::io::CompressedOutputStream::Make(codec_.get(), file_), name_);
}

void TextOutput::write(std::string_view text) { check(stream_->Write(text), name_); }

void TextOutput::commit() {
  check(stream_->Close(), name_);
  file_->commit();
}

std::string TextOutput::plain_name(const Location& location) {
  std::string path = lower(location.path());
  if (path.ends_with(".gz") || path.ends_with(".zst")) path.erase(path.rfind('.'));
  return path;
}

}  // namespace tidemill::io
