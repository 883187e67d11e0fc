#include "model/interactions.h"

#include <random>

#include "support/testing.h"

namespace tidemill::model {
namespace {

constexpr uint32_t kOffset = 4;

// Sums over every pair of keys, as the papers define the models.
void compare_with_pairs(bool field_aware, uint32_t features, uint32_t factors, size_t keys) {
  SCOPED_TRACE(fmt::format("{} features, {} factors, {} keys", features, factors, keys));
  const uint32_t width = field_aware ? features * factors : factors;
  const auto interactions =
      field_aware ? make_ffm({kOffset, width}, features) : make_fm({kOffset, width});
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, 0.2);
  // Twice, since an example must not see what the last one left behind.
  for (int example_number = 0; example_number < 2; ++example_number) {
    std::vector<std::vector<float>> memory(keys, std::vector<float>(kOffset + width));
    std::vector<float*> rows;
    std::vector<uint16_t> fields;
    for (std::vector<float>& row : memory) {
      std::ranges::generate(row, [&] { return normal(random); });
      rows.push_back(row.data());
      fields.push_back(random() % features);
    }
    double expected = 0;
    std::vector<std::vector<double>> gradients(keys, std::vector<double>(width));
    for (size_t i = 0; i < keys; ++i) {
      for (size_t j = i + 1; j < keys; ++j) {
        if (field_aware && fields[i] == fields[j]) continue;
        for (size_t k = 0; k < factors; ++k) {
          const size_t in_i = k + (field_aware ? fields[j] * factors : 0);
          const size_t in_j = k + (field_aware ? fields[i] * factors : 0);
          expected += rows[i][kOffset + in_i] * rows[j][kOffset + in_j];
          gradients[i][in_i] += rows[j][kOffset + in_j];
          gradients[j][in_j] += rows[i][kOffset + in_i];
        }
      }
    }
    const Example example{rows, fields.data()};
    ASSERT_NEAR(interactions->forward(example), expected, 1e-4);
    const float* const* const actual = interactions->gradients(example);
    for (size_t i = 0; i < keys; ++i) {
      for (size_t k = 0; k < width; ++k) ASSERT_NEAR(actual[i][k], gradients[i][k], 1e-5);
    }
  }
}

class FieldAware : public testing::TestWithParam<bool> {};

TEST_P(FieldAware, ScoreAndGradientsEqualTheSumOverPairs) {
  on_every_target([] {
    for (const uint32_t features : {1, 2, 7, 39}) {
      for (const uint32_t factors : {1, 3, 4, 8, 21}) {
        for (const size_t keys : {0, 1, 5, 60}) {
          compare_with_pairs(GetParam(), features, factors, keys);
        }
      }
    }
  });
}

INSTANTIATE_TEST_SUITE_P(FmAndFfm, FieldAware, testing::Bool());

}  // namespace
}  // namespace tidemill::model
