#include "base/descriptor.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include <thread>

#include "base/error.h"

namespace tidemill {

Descriptor::Descriptor(const std::string& path, int flags, unsigned mode)
    : fd_(::open(path.c_str(), flags | O_CLOEXEC, mode)), name_(path) {
  if (fd_ < 0) fail_system("open", path);
}

Descriptor::Descriptor(int stream, std::string name)
    : fd_(::fcntl(stream, F_DUPFD_CLOEXEC, 0)), name_(std::move(name)) {
  if (fd_ < 0) fail_system("open", name_);
}

Descriptor::~Descriptor() { ::close(fd_); }

size_t Descriptor::read(void* into, size_t size) const {
  size_t done = 0;
  while (done < size) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(::read(fd_, static_cast<char*>(into) + done, size - done));
    if (count < 0) fail_system("read", name_);
    if (count == 0) break;
    done += static_cast<size_t>(count);
  }
  return done;
}

void Descriptor::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(fd_, bytes.data(), bytes.size()));
    if (count < 0) fail_system("write", name_);
    bytes.remove_prefix(static_cast<size_t>(count));
  }
}

void Descriptor::sync() const {
  if (::fsync(fd_) != 0) fail_system("write", name_);
}

bool Descriptor::try_lock() const {
  if (::flock(fd_, LOCK_EX | LOCK_NB) == 0) return true;
  if (errno != EWOULDBLOCK) fail_system("lock", name_);
  return false;
}

void Descriptor::lock(std::chrono::seconds patience) const {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!try_lock()) {
    if (std::chrono::steady_clock::now() > deadline) {
      fail("another process has been writing to {} for {} seconds", name_, patience.count());
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

}  // namespace tidemill
