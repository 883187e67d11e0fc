#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tidemill::sparse {

// One cache line of a KeyIndex. Entries fill from the front, and an empty one is all zeros.
struct alignas(64) Bucket {
  static constexpr unsigned kWays = 4;

  std::array<uint64_t, kWays> keys;
  std::array<uint32_t, kWays> values;
  std::array<uint32_t, kWays> stamps;

  // The first of `count` buckets in which to look for `key`.
  static size_t home(uint64_t key, size_t count) {
    // The multiplier spreads keys that are not hashes, such as 1, 2, 3.
    return static_cast<size_t>(__uint128_t{key * 0x9E3779B97F4A7C15} * count >> 64);
  }

  unsigned used() const {
    unsigned count = 0;
    for (const uint32_t value : values) count += value != 0 ? 1 : 0;
    return count;
  }

  // The way that holds `key`, if any does. The lowest match wins, because the key 0 also matches
  // the empty ways after it.
  unsigned candidate(uint64_t key) const {
    unsigned matches = 1 << (kWays - 1);
    for (unsigned way = 0; way + 1 < kWays; ++way) matches |= unsigned{keys[way] == key} << way;
    return __builtin_ctz(matches);
  }
};

}  // namespace tidemill::sparse
