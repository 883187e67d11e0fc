#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>

#include "base/atomic_file.h"
#include "base/error.h"

namespace tidemill {

std::shared_ptr<const std::byte> map_file(const Descriptor& file, size_t bytes) {
  void* const start = ::mmap(nullptr, bytes, PROT_READ, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) fail_system("map", file.name());
  std::shared_ptr<const std::byte> mapped(static_cast<const std::byte*>(start),
                                          [start, bytes](auto) { ::munmap(start, bytes); });
  // This reports a failed read, which touching the page would turn into SIGBUS. Kernels before 5.14
  // do not know it.
  if (::madvise(start, bytes, MADV_POPULATE_READ) != 0 && errno != EINVAL) {
    fail_system("read", file.name());
  }
  return mapped;
}

std::unique_ptr<Descriptor> nameless_file() {
  const std::string path = std::filesystem::temp_directory_path() / ("tidemill-" + random_suffix());
  auto file = std::make_unique<Descriptor>(path, O_RDWR | O_CREAT | O_EXCL, 0600);
  ::unlink(path.c_str());
  return file;
}

}  // namespace tidemill
