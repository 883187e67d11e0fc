#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace tidemill {

// Nothing if the variable is not set, or is empty.
inline std::optional<std::string> environment(const char* variable) {
  const char* const value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

}  // namespace tidemill
