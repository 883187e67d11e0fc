#include "model/normalization.h"

#include <cmath>
#include <vector>

#include "support/testing.h"

namespace tidemill::model {
namespace {

std::vector<float> wave(size_t size, float step) {
  std::vector<float> values(size);
  for (size_t i = 0; i < size; ++i) values[i] = std::sin(step * static_cast<float>(i + 1));
  return values;
}

void expect_plain_loops(size_t rows, size_t columns) {
  const auto x = wave(rows * columns, 1);
  const auto gradient = wave(x.size(), 2);
  const auto mean = wave(columns, 3);
  const auto scale = wave(columns, 4);
  const auto shift = wave(columns, 5);
  std::vector<float> expected(2 * x.size() + 4 * columns);
  for (size_t at = 0; at < x.size(); ++at) {
    const size_t c = at % columns;
    const float d = x[at] - mean[c];
    expected[at] = d * scale[c] + shift[c];
    expected[x.size() + at] = gradient[at] * scale[c];
    for (size_t sum = 2 * x.size() + c;
         const float term : {gradient[at], gradient[at] * d, d, d * d}) {
      expected[sum] += term;
      sum += columns;
    }
  }
  on_every_target([&] {
    const Normalization layer{rows, columns, x.data(), mean.data(), scale.data()};
    std::vector<float> all(expected.size(), NAN);
    float* const sums = &all[2 * x.size()];
    layer.forward(shift.data(), all.data(), Team());
    layer.backward(gradient.data(), &all[x.size()], sums, Team());
    layer.distance_sums(sums + 2 * columns, Team());
    EXPECT_TRUE(
        std::ranges::equal(all, expected, [](float a, float b) { return std::abs(a - b) < 2e-3; }))
        << rows << " by " << columns;
  });
}

TEST(Normalization, EqualsThePlainLoops) {
  for (const size_t rows : {1, 3, 9, 70}) {
    for (const size_t columns : {1, 7, 16, 45, 1600}) expect_plain_loops(rows, columns);
  }
}

}  // namespace
}  // namespace tidemill::model
