#include "sparse/row_coding.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"

namespace tidemill::sparse {

RowCoding RowCoding::with_bits(uint32_t bits, uint32_t leading, uint32_t vector) {
  if (bits != 8 && bits != 32) fail("bits must be 8 or 32, not {}", bits);
  return bits == 8 && vector > 1 ? RowCoding{leading, vector} : RowCoding{leading + vector, 0};
}

void RowCoding::encode(const float* row, std::byte* out) const {
  if (!std::all_of(row, row + floats(), [](float value) { return std::isfinite(value); })) {
    fail("training diverged: a weight is NaN or infinite");
  }
  std::memcpy(out, row, exact * sizeof(float));
  if (rounded == 0) return;
  float largest = 0;
  for (uint32_t i = exact; i < floats(); ++i) largest = std::max(largest, std::abs(row[i]));
  const float scale = largest / INT8_MAX;
  out += exact * sizeof(float);
  std::memcpy(out, &scale, sizeof scale);
  out += sizeof scale;
  for (uint32_t i = exact; i < floats(); ++i) {
    const float steps = std::isnormal(scale) ? std::round(row[i] / scale) : 0;
    *out++ = static_cast<std::byte>(static_cast<int8_t>(steps));
  }
}

void RowCoding::decode(const std::byte* stored, float* __restrict out) const {
  for (uint32_t i = 0; i < exact; ++i, stored += sizeof(float)) {
    std::memcpy(out++, stored, sizeof(float));
  }
  if (rounded == 0) return;
  float scale = 0;
  std::memcpy(&scale, stored, sizeof scale);
  const auto* const steps = reinterpret_cast<const int8_t*>(stored + sizeof scale);
  for (size_t i = 0, count = rounded; i < count; ++i) out[i] = scale * static_cast<float>(steps[i]);
}

}  // namespace tidemill::sparse
