#pragma once

#include <cstdint>
#include <span>

namespace tidemill::sparse {

// New vectors are drawn from a normal distribution, by their key, so that the order in which keys
// arrive does not matter.
struct Initializer {
  float mean = 0;
  float deviation = 1;
  uint64_t seed = 0;

  void fill(uint64_t key, std::span<float> vector) const;
  bool operator==(const Initializer&) const = default;
};

}  // namespace tidemill::sparse
