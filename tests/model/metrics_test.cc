#include "model/metrics.h"

#include <random>

#include "support/testing.h"

namespace tidemill::model {
namespace {

RC_GTEST_PROP(Auc, IsTheWeightedShareOfPairsInOrder, (const std::vector<uint8_t>& codes)) {
  std::vector<Scored> rows;
  rows.reserve(codes.size());
  for (const int code : codes) {
    rows.push_back({static_cast<float>(code % 5), static_cast<float>(code >> 3 & 1),
                    static_cast<float>(code >> 6)});
  }
  double right = 0;
  double pairs = 0;
  for (const Scored& a : rows) {
    for (const Scored& b : rows) {
      const double weight = a.label > b.label ? a.weight * b.weight : 0;
      pairs += weight;
      right += a.logit == b.logit ? weight / 2 : weight * (a.logit > b.logit);
    }
  }
  RC_ASSERT(exact_auc(rows) == (pairs > 0 ? std::optional(right / pairs) : std::nullopt));
}

TEST(Metrics, BinnedAndMergedStayCloseToExact) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<Scored> rows;
  std::array<Metrics, 2> parts;
  for (size_t i = 0; i < 3 * Metrics::kExactRows; ++i) {
    const float label = i % 4 == 0 ? 1 : 0;
    rows.push_back({normal(random) + label - 3, label, 1});
    parts[i % 10 == 0 ? 0 : 1].add(rows.back());
  }
  parts[0].merge(parts[1]);
  EXPECT_EQ(parts[0].quality().rows, rows.size());
  EXPECT_NEAR(parts[0].quality().auc.value_or(0), exact_auc(rows).value_or(1), 1e-6);
}

TEST(Metrics, LogLossIsFiniteForCertainMistakes) {
  EXPECT_EQ((Scored{-200, 1, 1}.log_loss()), 200);
  EXPECT_EQ((Scored{200, 1, 1}.log_loss()), 0);
}

}  // namespace
}  // namespace tidemill::model
