#include "base/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>

#include "base/error.h"

namespace tidemill {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPartial = ".partial";

std::string partial_path_for(const fs::path& path) {
  return path.parent_path() /
         fmt::format(".{}.{}{}", path.filename().string(), random_suffix(), kPartial);
}

void sync_parent(const std::string& path) {
  Descriptor(fs::absolute(path).parent_path(), O_RDONLY | O_DIRECTORY).sync();
}

}  // namespace

AtomicFile::AtomicFile(std::string path)
    : path_(std::move(path)),
      partial_path_(partial_path_for(path_)),
      file_(partial_path_, O_WRONLY | O_CREAT | O_EXCL) {
  file_.rename_in_errors(path_);
  // A private file stays private when it is replaced.
  struct stat old = {};
  if (::stat(path_.c_str(), &old) == 0) ::fchmod(file_.get(), old.st_mode & ACCESSPERMS);
}

AtomicFile::~AtomicFile() { ::unlink(partial_path_.c_str()); }

void AtomicFile::write(std::string_view bytes) {
  file_.write(bytes);
  written_ += std::ssize(bytes);
  // Starting the disk early leaves little for commit() to wait for.
  constexpr int64_t kFlushBytes = 2 << 20;
  if (written_ - flushing_ >= kFlushBytes) {
    ::sync_file_range(file_.get(), flushing_, written_ - flushing_, SYNC_FILE_RANGE_WRITE);
    flushing_ = written_;
  }
}

void AtomicFile::commit() {
  file_.sync();
  if (std::rename(partial_path_.c_str(), path_.c_str()) != 0) fail_system("write", path_);
  sync_parent(path_);
}

bool AtomicFile::is_leftover(std::string_view name, std::string_view final_name) {
  return name.starts_with(fmt::format(".{}.", final_name)) && name.ends_with(kPartial);
}

void make_folders(const std::string& path) {
  std::error_code ignored;
  if (path.empty() || fs::is_directory(path, ignored)) return;
  make_folders(fs::path(path).parent_path());
  if (::mkdir(path.c_str(), ACCESSPERMS) != 0 && errno != EEXIST) fail_system("create", path);
  if (!fs::is_directory(path, ignored)) fail("cannot create {}: a file has that name", path);
  sync_parent(path);
}

std::string random_suffix() { return fmt::format("{:08x}", std::random_device()()); }

}  // namespace tidemill
