#pragma once

#include <fmt/core.h>
#include <xxhash.h>

#include <cstddef>
#include <span>
#include <string>

namespace tidemill {

// 64-bit XXH3, as 16 hexadecimal digits.
class Checksum {
 public:
  Checksum() { XXH3_64bits_reset(&state_); }
  void add(std::span<const std::byte> bytes) {
    XXH3_64bits_update(&state_, bytes.data(), bytes.size());
  }
  std::string text() const { return fmt::format("{:016x}", XXH3_64bits_digest(&state_)); }

 private:
  XXH3_state_t state_{};
};

}  // namespace tidemill
