#pragma once

#include <optional>
#include <string>

namespace tidemill::net {

// A token from the file, if one is named, or else from the environment variable. Empty if there is
// none. Errors never show it.
std::string read_token(const std::optional<std::string>& file, const char* variable);

}  // namespace tidemill::net
