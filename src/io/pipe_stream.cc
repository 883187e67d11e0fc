#include "io/pipe_stream.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/descriptor.h"

namespace tidemill::io {
namespace {

class PipeStream final : public arrow::io::InputStream {
 public:
  explicit PipeStream(const Location& location)
      : pipe_(location.is_standard_stream() ? Descriptor(STDIN_FILENO, location.name())
                                            : Descriptor(location.path(), O_RDONLY)) {
    // The default of 64 KiB makes the two ends take turns too often.
    ::fcntl(pipe_.get(), F_SETPIPE_SZ, 1 << 20);
  }

  arrow::Result<int64_t> Read(int64_t size, void* out) override {
    const auto count = static_cast<int64_t>(pipe_.read(out, size));
    position_ += count;
    return count;
  }
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t size) override {
    std::string bytes(size, '\0');
    bytes.resize(*Read(size, bytes.data()));
    return arrow::Buffer::FromString(std::move(bytes));
  }
  arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

 private:
  Descriptor pipe_;
  int64_t position_ = 0;
};

}  // namespace

std::shared_ptr<arrow::io::InputStream> open_pipe(const Location& location) {
  return std::make_shared<PipeStream>(location);
}

}  // namespace tidemill::io
