#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

// Zigzag varints, and texts after their length: Avro's encoding, which stored events use too.
namespace tidemill {

constexpr size_t kLongestNumber = 10;

inline char* write_number(char* at, int64_t number) {
  uint64_t bits = static_cast<uint64_t>(number) << 1 ^ static_cast<uint64_t>(number >> 63);
  for (; bits >= 0x80; bits >>= 7) *at++ = static_cast<char>(bits | 0x80);
  *at++ = static_cast<char>(bits);
  return at;
}

inline void put_number(std::string& bytes, int64_t number) {
  std::array<char, kLongestNumber> written{};
  bytes.append(written.data(), write_number(written.data(), number) - written.data());
}

inline void put_text(std::string& bytes, std::string_view text) {
  put_number(bytes, static_cast<int64_t>(text.size()));
  bytes += text;
}

}  // namespace tidemill
