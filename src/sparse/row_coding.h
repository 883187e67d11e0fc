#pragma once

#include <cstddef>
#include <cstdint>

namespace tidemill::sparse {

// How a frozen row is stored: `exact` floats, and if `rounded` is not 0, a float scale and that
// many signed bytes, which are multiples of it.
struct RowCoding {
  uint32_t exact = 0;
  uint32_t rounded = 0;

  // With 8 `bits`, rounds the `vector` floats that follow the `leading` ones, if that saves room.
  static RowCoding with_bits(uint32_t bits, uint32_t leading, uint32_t vector);

  uint32_t floats() const { return exact + rounded; }
  size_t bytes() const {
    return exact * sizeof(float) + (rounded > 0 ? sizeof(float) + rounded : 0);
  }

  // Fails for a float that is not finite.
  void encode(const float* row, std::byte* out) const;
  void decode(const std::byte* stored, float* out) const;
};

}  // namespace tidemill::sparse
