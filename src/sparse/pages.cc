#include "sparse/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/units.h"

namespace tidemill::sparse {
namespace {

size_t system_page() { return static_cast<size_t>(::getpagesize()); }

}  // namespace

Pages::Pages(size_t bytes, bool huge) : bytes_(round_up(bytes, system_page())) {
  // A huge page needs an aligned address, so map more and trim both ends.
  const size_t slack = huge ? kHugeSize : 0;
  void* const mapped = ::mmap(nullptr, bytes_ + slack, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) fail_system("grow the table by", format_size(bytes));
  const auto address = reinterpret_cast<uintptr_t>(mapped);
  const size_t before = huge ? round_up(address, kHugeSize) - address : 0;
  start_ = static_cast<char*>(mapped) + before;
  if (before > 0) ::munmap(mapped, before);
  if (slack > before) ::munmap(as<char>() + bytes_, slack - before);
  ::madvise(start_, bytes_, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

Pages::Pages(Pages&& other) noexcept { *this = std::move(other); }

Pages& Pages::operator=(Pages&& other) noexcept {
  std::swap(start_, other.start_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

Pages::~Pages() {
  if (start_ != nullptr) ::munmap(start_, bytes_);
}

void Pages::populate(size_t from, size_t to) const {
  from -= from % system_page();
  to = std::min(to, bytes_);
  // Kernels before 5.14 refuse this, and then fault the pages in as usual.
  if (from < to) ::madvise(as<char>() + from, to - from, MADV_POPULATE_WRITE);
}

void Pages::clear_from(size_t from) const {
  std::memset(as<char>() + from, 0, round_up(from, system_page()) - from);
  release(from, bytes_);
}

void Pages::release(size_t from, size_t to) const {
  from = round_up(from, system_page());
  to -= to % system_page();
  if (from < to) ::madvise(as<char>() + from, to - from, MADV_DONTNEED);
}

}  // namespace tidemill::sparse
