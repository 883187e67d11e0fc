#pragma once

#include <cstdint>

namespace tidemill {

// The `index`th number of SplitMix64 (Steele, Lea and Flood, 2014). With no state to carry, a draw
// does not depend on which thread makes it, or in which run.
constexpr uint64_t random_bits(uint64_t seed, uint64_t index) {
  uint64_t bits = seed + (index + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

// Uniform in [0, 1).
constexpr double random_fraction(uint64_t seed, uint64_t index) {
  return static_cast<double>(random_bits(seed, index) >> 11) * 0x1p-53;
}

}  // namespace tidemill
