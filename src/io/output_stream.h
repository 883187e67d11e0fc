#pragma once

#include <arrow/io/interfaces.h>
#include <arrow/util/compression.h>

#include <memory>
#include <string>

#include "base/error.h"
#include "io/output.h"

namespace tidemill::io {

// An Output as Arrow's writers need it. Closing does not commit.
class OutputStream final : public arrow::io::OutputStream {
 public:
  explicit OutputStream(const Location& location) : output_(Output::open(location)) {}

  arrow::Status Write(const void* data, int64_t size) override {
    try {
      output_->write({static_cast<const char*>(data), static_cast<size_t>(size)});
    } catch (const Error& error) {
      return arrow::Status::IOError(error.what());
    }
    position_ += size;
    return arrow::Status::OK();
  }
  arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  void commit() { output_->commit(); }

 private:
  std::unique_ptr<Output> output_;
  int64_t position_ = 0;
};

// Text, compressed if the name ends in .gz or .zst.
class TextOutput final : public Output {
 public:
  explicit TextOutput(const Location& location);

  void write(std::string_view text) override;
  void commit() override;

  // In lower case, and without such an ending.
  static std::string plain_name(const Location& location);

 private:
  std::string name_;
  std::unique_ptr<arrow::util::Codec> codec_;
  std::shared_ptr<OutputStream> file_;
  std::shared_ptr<arrow::io::OutputStream> stream_;
};

}  // namespace tidemill::io
