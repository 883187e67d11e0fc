#include "base/error.h"

#include <cerrno>
#include <system_error>

namespace tidemill {

uint32_t in_range(std::string_view name, int64_t value, uint32_t least, uint32_t most) {
  if (value < least || value > most) {
    fail("{} must be from {} to {}, not {}", name, least, most, value);
  }
  return static_cast<uint32_t>(value);
}

void fail_system(std::string_view action, std::string_view subject) {
  const std::error_code code(errno, std::generic_category());
  fail("cannot {} {}: {}", action, subject, code.message());
}

}  // namespace tidemill
