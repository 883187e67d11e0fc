#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace tidemill {

static_assert(std::endian::native == std::endian::little, "keys and files are little-endian");

// Up to 12 bytes of text in two words, laid out as an Arrow string view: a 32-bit length, then the
// bytes, padded with zeros. Most ids fit, and are then copied and hashed with no branch on length.
struct ShortText {
  static constexpr uint32_t kMaxSize = 12;

  uint64_t head = 0;
  uint64_t tail = 0;

  // Reads 12 bytes at `data`, whatever `size` is.
  static ShortText load(const char* data, uint32_t size) {
    static constexpr auto kMasks = [] {
      std::array<std::array<uint64_t, 2>, kMaxSize + 1> masks{};
      for (uint32_t length = 0; length <= kMaxSize; ++length) {
        for (uint32_t at = 4; at < 4 + length; ++at) masks[length][at / 8] |= 0xFFULL << at % 8 * 8;
      }
      return masks;
    }();
    return {size | (uint64_t{read<uint32_t>(data)} << 32 & kMasks[size][0]),
            read<uint64_t>(data + 4) & kMasks[size][1]};
  }

  // The first word of a text of four bytes or more.
  static consteval uint64_t head_of(std::string_view text) {
    uint64_t head = text.size();
    for (int i = 0; i < 4; ++i) head |= static_cast<uint64_t>(text[i]) << (32 + 8 * i);
    return head;
  }

  // Reads only the text itself, in pieces that may overlap.
  static ShortText copy(std::string_view text) {
    const char* const data = text.data();
    const uint64_t size = text.size();
    if (size >= 4) {
      const uint64_t head = size | uint64_t{read<uint32_t>(data)} << 32;
      if (size >= 8) {
        return {head, read<uint64_t>(data + size - 8) >> (8 * (12 - size))};
      }
      return {head, uint64_t{read<uint32_t>(data + size - 4)} >> (8 * (8 - size))};
    }
    if (size == 0) return {};
    const auto byte = [&](uint64_t at) {
      return uint64_t{read<uint8_t>(data + at)} << (32 + 8 * at);
    };
    return {size | byte(0) | byte(size / 2) | byte(size - 1), 0};
  }

  // The view of a longer text, which is at `offset` of one of its array's buffers.
  static ShortText refer(const char* data, uint32_t size, uint32_t buffer, uint64_t offset) {
    return {size | uint64_t{read<uint32_t>(data)} << 32, buffer | offset << 32};
  }

  bool operator==(const ShortText&) const = default;

  template <class Word>
  static Word read(const char* data) {
    Word word = 0;
    std::memcpy(&word, data, sizeof word);
    return word;
  }
};

}  // namespace tidemill
