#include "io/output.h"

#include <arrow/filesystem/filesystem.h>
#include <arrow/io/interfaces.h>
#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <optional>

#include "base/arrow_status.h"
#include "base/atomic_file.h"

namespace tidemill::io {
namespace {

class FileOutput final : public Output {
 public:
  explicit FileOutput(std::string path) : file_(std::move(path)) {}
  void write(std::string_view bytes) override { file_.write(bytes); }
  void commit() override { file_.commit(); }

 private:
  AtomicFile file_;
};

class StreamOutput final : public Output {
 public:
  StreamOutput() : file_(STDOUT_FILENO, "standard output") {}
  explicit StreamOutput(const std::string& path) : file_(path, O_WRONLY | O_APPEND) {}
  void write(std::string_view bytes) override { file_.write(bytes); }
  void commit() override {}

 private:
  Descriptor file_;
};

class ObjectOutput final : public Output {
 public:
  explicit ObjectOutput(const Location& location)
      : context_("cannot write " + location.name()),
        stream_(unwrap(location.file_system().OpenOutputStream(location.path()), context_)) {}
  // Left alone, Arrow's stream would complete the upload as it is destroyed.
  ~ObjectOutput() override {
    if (!stream_->closed()) std::ignore = stream_->Abort();
  }
  void write(std::string_view bytes) override { check(stream_->Write(bytes), context_); }
  void commit() override { check(stream_->Close(), context_); }

 private:
  std::string context_;
  std::shared_ptr<arrow::io::OutputStream> stream_;
};

// Outside S3, Arrow empties an object as it opens it, or completes an upload that is aborted. So
// another is written, which then takes its place.
class SwappedOutput final : public Output {
 public:
  explicit SwappedOutput(const Location& location)
      : location_(location),
        partial_(location.parent().child(
            fmt::format(".{}{}.partial", random_suffix(), random_suffix()))),
        output_(std::make_unique<ObjectOutput>(partial_)) {}
  ~SwappedOutput() override {
    output_.reset();
    std::ignore = partial_.file_system().DeleteFile(partial_.path());
  }
  void write(std::string_view bytes) override { output_->write(bytes); }
  void commit() override {
    output_->commit();
    arrow::fs::FileSystem& files = location_.file_system();
    // Azure can rename only in an account with a hierarchical namespace.
    const arrow::Status moved = files.Move(partial_.path(), location_.path());
    check(moved.IsNotImplemented() ? files.CopyFile(partial_.path(), location_.path()) : moved,
          "cannot write " + location_.name());
  }

 private:
  Location location_;
  Location partial_;
  std::unique_ptr<ObjectOutput> output_;
};

}  // namespace

std::unique_ptr<Output> Output::open(const Location& location) {
  if (location.file_system().type_name() == "s3") return std::make_unique<ObjectOutput>(location);
  if (!location.is_local()) return std::make_unique<SwappedOutput>(location);
  if (location.is_standard_stream() || location.path() == "/dev/stdout") {
    return std::make_unique<StreamOutput>();
  }
  switch (location.info().kind) {
    case Location::Kind::kStream:
      return std::make_unique<StreamOutput>(location.path());
    case Location::Kind::kFolder:
      fail("cannot write {}: it is a folder", location.name());
    case Location::Kind::kMissing:
      make_folders(location.parent().path());
      return std::make_unique<FileOutput>(location.path());
    default:  // Replace what a link points to, not the link.
      return std::make_unique<FileOutput>(std::filesystem::canonical(location.path()));
  }
}

void write_file(const Location& location, std::string_view bytes) {
  const auto output = Output::open(location);
  output->write(bytes);
  output->commit();
}

}  // namespace tidemill::io
