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

// Where everything is kept that has no URL of its own.
inline std::string home_folder(const std::optional<std::string>& given) {
  return given.value_or(environment("TIDEMILL_HOME").value_or(".tidemill"));
}

}  // namespace tidemill
