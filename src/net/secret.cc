#include "net/secret.h"

#include <fcntl.h>

#include <algorithm>

#include "base/descriptor.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"

namespace tidemill::net {

std::string read_token(const std::optional<std::string>& file, const char* variable) {
  constexpr size_t kLongest = 4096;
  std::string text = environment(variable).value_or("");
  if (file) {
    text.resize(kLongest + 1);
    text.resize(Descriptor(*file, O_RDONLY).read(text.data(), text.size()));
  }
  const std::string_view token = trim(text);
  if (file && token.empty()) fail("{} is empty, and should hold a token", *file);
  if (text.size() > kLongest ||
      !std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; })) {
    fail("the token in {} must be one word of up to {} ASCII characters", file.value_or(variable),
         kLongest);
  }
  return std::string(token);
}

}  // namespace tidemill::net
