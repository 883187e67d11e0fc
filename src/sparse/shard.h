#pragma once

#include <cstdint>

namespace tidemill::sparse {

// One of `count` equal ranges of the keys' hashes. It is part of the stored format.
struct Shard {
  uint32_t index = 0;
  // 0 for no keys at all.
  uint32_t count = 1;

  static Shard none() { return {0, 0}; }
  // The multiplier is not the index's, or a shard's keys would crowd into a few of its buckets.
  static uint32_t index_of(uint64_t key, uint32_t count) {
    return static_cast<uint32_t>((key * 0xC2B2AE3D27D4EB4F >> 32) * count >> 32);
  }

  bool holds(uint64_t key) const { return count > 0 && index_of(key, count) == index; }
  bool overlaps(Shard other) const {
    return uint64_t{index} * other.count < (other.index + uint64_t{1}) * count &&
           uint64_t{other.index} * count < (index + uint64_t{1}) * other.count;
  }
  bool operator==(const Shard&) const = default;
};

}  // namespace tidemill::sparse
