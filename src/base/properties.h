#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tidemill {

// The names and values in a file of Java properties, in order. Unlike Java, it reads UTF-8 and
// drops spaces after a value. Errors never quote a value, which may be a secret.
std::vector<std::pair<std::string, std::string>> parse_properties(std::string_view text,
                                                                  std::string_view source);

}  // namespace tidemill
