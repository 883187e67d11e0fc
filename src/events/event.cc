#include "events/event.h"

#include <fmt/compile.h>
#include <sys/random.h>

#include <algorithm>

namespace tidemill::events {

size_t Event::bytes() const {
  size_t total = 0;
  for (const TextField& field : kTextFields) total += (this->*field.member).size();
  return total;
}

std::string_view Events::keep(std::string_view text) {
  if (text.empty()) return {};
  char* const copy = allocate(text.size());
  std::ranges::copy(text, copy);
  return {copy, text.size()};
}

std::string random_bytes(size_t count) {
  std::string bytes(count, '\0');
  if (::getentropy(bytes.data(), count) != 0) fail_system("get", "random bytes");
  return bytes;
}

std::string hexadecimal(std::string_view bytes) {
  std::string digits;
  for (const unsigned char byte : bytes) {
    fmt::format_to(std::back_inserter(digits), FMT_COMPILE("{:02x}"), byte);
  }
  return digits;
}

std::string_view IdMaker::next() {
  if (made_ == 0) id_ = hexadecimal(random_bytes(12)) + "00000000";
  fmt::format_to(&id_[24], FMT_COMPILE("{:08x}"), made_++);
  return id_;
}

}  // namespace tidemill::events
