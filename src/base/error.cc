#include "base/error.h"

#include <cerrno>
#include <system_error>

namespace tidemill {

void fail_system(std::string_view action, std::string_view subject) {
  const std::error_code code(errno, std::generic_category());
  fail("cannot {} {}: {}", action, subject, code.message());
}

}  // namespace tidemill
