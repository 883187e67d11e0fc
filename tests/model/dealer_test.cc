#include "model/dealer.h"

#include <algorithm>
#include <numeric>

#include "support/testing.h"

namespace tidemill::model {
namespace {

// Row n has the number n, n % 3 keys that are all n, and no weight if n % 7 is 6.
KeyedRows numbered(uint32_t first, uint32_t count) {
  KeyedRows rows{count, {{count, {{.multi_valued = true}}}}, {{}}};
  sparse::FeatureKeys& keys = rows.keys[0].features[0];
  for (uint32_t n = first; n < first + count; ++n) {
    keys.keys.insert(keys.keys.end(), n % 3, n);
    keys.rows.resize(keys.keys.size(), n - first);
    rows.numbers[0].push_back(n);
    rows.targets.labels.push_back(static_cast<float>(n % 2));
    rows.targets.weights.push_back(n % 7 == 6 ? 0 : 1);
  }
  return rows;
}

// The numbers in each batch, having checked that the rest of each row came with its number.
std::vector<std::vector<double>> dealt(Dealer dealer, const std::vector<uint32_t>& pieces) {
  std::vector<KeyedRows> ready;
  for (uint32_t first = 0; const uint32_t count : pieces) {
    dealer.deal(numbered(first, count), ready);
    first += count;
  }
  dealer.finish(ready);
  std::vector<std::vector<double>> batches;
  for (const KeyedRows& batch : ready) {
    sparse::FeatureKeys expected;
    for (uint32_t row = 0; row < batch.size; ++row) {
      const auto n = static_cast<uint32_t>(batch.numbers[0].at(row));
      expected.keys.insert(expected.keys.end(), n % 3, n);
      expected.rows.resize(expected.keys.size(), row);
      RC_ASSERT(batch.targets.labels.at(row) == static_cast<float>(n % 2));
    }
    RC_ASSERT(batch.keys[0].rows == batch.size);
    RC_ASSERT(batch.keys[0].features[0].keys == expected.keys);
    RC_ASSERT(batch.keys[0].features[0].rows == expected.rows);
    batches.push_back(batch.numbers[0]);
  }
  return batches;
}

RC_GTEST_PROP(Dealer, GivesEachWeightedRowOnceHoweverTheRowsArrive, (bool shuffle)) {
  const auto pieces = *rc::gen::container<std::vector<uint32_t>>(rc::gen::inRange(1U, 200U));
  const uint32_t size = *rc::gen::inRange(1U, 100U);
  const uint32_t total = std::reduce(pieces.begin(), pieces.end());
  const size_t most_keys = *rc::gen::element(100, 100'000);
  const auto seed = shuffle ? std::optional<uint64_t>(5) : std::nullopt;
  const auto batches = dealt({size, seed, 1000, most_keys}, pieces);
  RC_ASSERT(batches == dealt({size, seed, 1000, most_keys}, {total}));

  std::vector<double> all;
  for (const auto& batch : batches) {
    const uint32_t few = std::max(size / 8, 1U);
    if (&batch != &batches.back()) RC_ASSERT(batch.size() == size);
    RC_ASSERT(batch.size() <= size + few);
    RC_ASSERT(batches.size() == 1 || batch.size() >= std::min(few + 1, size));
    all.insert(all.end(), batch.begin(), batch.end());
  }
  if (total > 500) RC_ASSERT(std::ranges::is_sorted(all) != shuffle);
  std::vector<double> expected = numbered(0, total).numbers[0];
  std::erase_if(expected, [](double n) { return static_cast<int>(n) % 7 == 6; });
  std::ranges::sort(all);
  RC_ASSERT(all == expected);
}

TEST(Dealer, HoldsBackOnlySoManyKeysToShuffle) {
  Dealer dealer(10, 5, 100'000, 2000);
  std::vector<KeyedRows> ready;
  dealer.deal(numbered(0, 14'000), ready);
  EXPECT_GT(ready.size(), (12'000 - 2000) / 10);
}

}  // namespace
}  // namespace tidemill::model
