#include "sparse/initializer.h"

#include <array>
#include <cmath>
#include <numbers>

#include "base/random.h"

namespace tidemill::sparse {
namespace {

constexpr int kBitsPerDraw = 12;
constexpr size_t kQuantiles = 1 << kBitsPerDraw;

// Evenly spaced quantiles of N(0, 1), each by Newton's method from the one before.
std::array<float, kQuantiles> normal_quantiles() {
  std::array<float, kQuantiles> quantiles{};
  double x = 0;
  for (size_t i = kQuantiles / 2; i < kQuantiles; ++i) {
    const double above = 1 - (static_cast<double>(i) + 0.5) / kQuantiles;
    for (int step = 0; step < 6; ++step) {
      const double density = std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
      x += (std::erfc(x / std::numbers::sqrt2) / 2 - above) / density;
    }
    quantiles[i] = static_cast<float>(x);
    quantiles[kQuantiles - 1 - i] = -quantiles[i];
  }
  return quantiles;
}

}  // namespace

// Picks quantiles, which is far cheaper than a logarithm and a sine for each pair.
void Initializer::fill(uint64_t key, std::span<float> vector) const {
  static const std::array<float, kQuantiles> kNormal = normal_quantiles();
  constexpr size_t kDraws = 4;
  const uint64_t stream = key ^ random_bits(seed, 0);
  uint64_t bits = 0;
  for (size_t i = 0; i < vector.size(); ++i, bits >>= kBitsPerDraw) {
    if (i % kDraws == 0) bits = random_bits(stream, i);
    vector[i] = mean + deviation * kNormal[bits % kQuantiles];
  }
}

}  // namespace tidemill::sparse
