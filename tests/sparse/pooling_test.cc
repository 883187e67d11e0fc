#include "sparse/pooling.h"

#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "base/parallel.h"
#include "sparse/embedding.h"
#include "sparse/table_bytes.h"
#include "support/testing.h"

namespace tidemill::sparse {
namespace {

using Layout = PoolingSpec::Layout;
using Mode = PoolingSpec::Mode;
// For each row and feature, its keys.
using Cells = std::vector<std::array<std::vector<uint64_t>, 3>>;

// The first and last features share a space.
constexpr std::array<uint32_t, 3> kSpaces = {0, 1, 0};

int32_t on_three_threads(int64_t begin, int64_t end, int64_t /*grain*/, Team::Range range,
                         void* context) {
  run_workers(3, [&](int) { range(begin, end, context); });
  return 0;
}

Cells some_cells() {
  const int most = *rc::gen::element(2, 4);
  Cells cells(*rc::gen::inRange(0, 60));
  for (auto& row : cells) {
    for (auto& keys : row) {
      keys = *rc::gen::container<std::vector<uint64_t>>(*rc::gen::inRange(0, most),
                                                        rc::gen::inRange<uint64_t>(0, 12));
    }
  }
  return cells;
}

std::shared_ptr<Bags> bags_of(const Cells& cells) {
  KeyBatch batch{static_cast<uint32_t>(cells.size()), std::vector<FeatureKeys>(3)};
  for (size_t f = 0; f < 3; ++f) {
    FeatureKeys& feature = batch.features[f];
    feature.space = kSpaces[f];
    for (uint32_t row = 0; row < cells.size(); ++row) {
      feature.keys.insert(feature.keys.end(), cells[row][f].begin(), cells[row][f].end());
      feature.rows.resize(feature.keys.size(), row);
      feature.multi_valued |= cells[row][f].size() > 1;
    }
  }
  return std::make_shared<Bags>(std::move(batch));
}

using Id = std::pair<uint32_t, uint64_t>;

std::vector<Id> distinct_ids(const Bags& bags) {
  std::vector<Id> ids(bags.distinct_count);
  for (size_t f = 0; f < 3; ++f) {
    const FeatureKeys& feature = bags.distinct.features[f];
    for (size_t i = 0; i < feature.size(); ++i) {
      ids.at(bags.first_numbers[f] + i) = {feature.space, feature.keys[i]};
    }
  }
  return ids;
}

RC_GTEST_PROP(Bags, NumberEachKeyOfASpaceOnceAndCountIt, ()) {
  const auto bags = bags_of(some_cells());
  const std::vector<Id> ids = distinct_ids(*bags);
  std::map<Id, uint32_t> times;
  for (size_t f = 0; f < 3; ++f) {
    for (size_t i = 0; i < bags->numbers[f].size(); ++i) {
      const Id id{kSpaces[f], bags->keys.features[f].keys[i]};
      RC_ASSERT(ids.at(bags->numbers[f][i]) == id);
      ++times[id];
    }
  }
  RC_ASSERT(times.size() == ids.size());
  for (const FeatureKeys& feature : bags->distinct.features) {
    for (size_t i = 0; i < feature.size(); ++i) {
      RC_ASSERT(feature.times[i] == times[Id(feature.space, feature.keys[i])]);
    }
  }
}

// The keys of each output vector.
std::vector<std::vector<Id>> members_of(const Cells& cells, Layout layout) {
  std::vector<std::vector<Id>> members;
  for (const auto& row : cells) {
    for (size_t f = 0; f < 3; ++f) {
      if (layout == Layout::kConcat || (layout == Layout::kRange && f == 0)) members.emplace_back();
      for (const uint64_t key : row[f]) {
        if (layout == Layout::kLookup) members.emplace_back();
        members.back().emplace_back(kSpaces[f], key);
      }
    }
  }
  return members;
}

RC_GTEST_PROP(Pooling, EqualsThePlainLoops, ()) {
  const Cells cells = some_cells();
  const PoolingSpec spec{*rc::gen::element(1U, 3U, 8U, 16U, 21U, 1100U),
                         *rc::gen::element(Layout::kConcat, Layout::kRange, Layout::kLookup),
                         *rc::gen::element(Mode::kSum, Mode::kMean, Mode::kMax)};
  const size_t width = spec.width;
  const auto value = [](Id id, size_t j) {
    return std::sin(static_cast<float>(id.first * 99 + id.second * 7 + j % 50));
  };
  const auto members = members_of(cells, spec.layout);
  std::vector<float> gradient(members.size() * width);
  std::vector<float> expected(gradient.size());
  std::map<Id, std::vector<float>> expected_sums;
  for (size_t at = 0; at < gradient.size(); ++at) {
    gradient[at] = std::cos(static_cast<float>(at));
    std::vector<Id> ids = members[at / width];
    for (const Id& id : ids) expected_sums[id].resize(width);
    if (spec.mode == Mode::kMax && !ids.empty()) {
      ids = {std::ranges::max(ids, {}, [&](Id id) { return value(id, at % width); })};
    }
    const float share = spec.mode == Mode::kMean ? 1 / static_cast<float>(ids.size()) : 1;
    for (const Id& id : ids) {
      expected[at] += share * value(id, at % width);
      expected_sums[id][at % width] += share * gradient[at];
    }
  }

  const auto bags = bags_of(cells);
  std::vector<std::vector<float>> rows;
  std::vector<const float*> vectors;
  std::vector<float> sums_in_order;
  for (const Id& id : distinct_ids(*bags)) {
    std::vector<float>& row = rows.emplace_back(width);
    for (size_t j = 0; j < width; ++j) row[j] = value(id, j);
    vectors.push_back(row.data());
    std::ranges::copy(expected_sums[id], std::back_inserter(sums_in_order));
  }
  const auto near = [](float a, float b) { return std::abs(a - b) < 1e-4; };
  on_every_target([&] {
    const Team team(on_three_threads);
    Pooling pooling(spec, bags);
    std::vector<float> out(pooling.output_vectors() * width, NAN);
    std::vector<float> sums(sums_in_order.size(), NAN);
    pooling.forward(vectors.data(), out.data(), team);
    pooling.backward(gradient.data(), sums.data(), team);
    RC_ASSERT(std::ranges::equal(out, expected, near));
    RC_ASSERT(std::ranges::equal(sums, sums_in_order, near));
  });
}

Schema three_features() { return {{{{{"a", "a"}}}, {{{"b", "b"}}}, {{{"c", "a"}}}}}; }

std::vector<float> read(Embedding& embedding, const Cells& cells, bool adding) {
  Pooling pooling(embedding.spec(), bags_of(cells));
  std::vector<float> out(pooling.output_vectors() * embedding.spec().width);
  embedding.forward(pooling, adding, out.data(), Team(on_three_threads));
  return out;
}

RC_GTEST_PROP(Embedding, AdmitsKeysByTheirOccurrencesAndSurvivesAsBytes, ()) {
  const Cells cells = some_cells();
  Embedding embedding(three_features(), {4, Layout::kLookup});
  embedding.table().set_limits({.min_count = 3});
  const std::vector<float> values = read(embedding, cells, true);
  std::map<Id, int> times;
  for (const auto& ids : members_of(cells, Layout::kLookup)) ++times[ids.front()];
  RC_ASSERT(
      std::cmp_equal(embedding.table().counts().keys,
                     std::ranges::count_if(times, [](const auto& id) { return id.second >= 3; })));

  Embedding copy(three_features(), embedding.spec());
  const std::vector<uint8_t> bytes = table_to_bytes(embedding.table());
  table_from_bytes(std::as_bytes(std::span(bytes)), copy.table());
  RC_ASSERT(read(copy, cells, false) == values);
  copy.clear();
  RC_ASSERT_THROWS_AS(
      table_from_bytes(std::as_bytes(std::span(bytes).first(bytes.size() - 1)), copy.table()),
      Error);
}

TEST(Initializer, DrawsFromTheNormalDistribution) {
  std::vector<float> draws(400'000);
  for (size_t key = 0; key < draws.size() / 10; ++key) {
    Initializer{2, 3, 7}.fill(key, {&draws[key * 10], 10});
  }
  std::ranges::sort(draws);
  for (const double z : {-3.0, -2.0, -0.5, 0.0, 1.0, 2.5}) {
    const auto below =
        static_cast<double>(std::ranges::lower_bound(draws, 2 + 3 * z) - draws.begin());
    EXPECT_NEAR(below / 400'000, std::erfc(-z / std::sqrt(2.0)) / 2, 0.002) << z;
  }
}

TEST(DenseUpdate, EqualsTheUpdateOfARow) {
  constexpr size_t kSize = 40'003;
  for (const char* text :
       {"sgd:learning_rate=0.1", "adagrad:learning_rate=0.1,l2=0.1", "ema:momentum=0.2",
        "adam:learning_rate=0.1,beta1=0.9,beta2=0.99,epsilon=0.01", "ftrl:alpha=0.1,l1=0.2"}) {
    on_every_target([&] {
      const Updater updater = parse_updater(text);
      std::vector<float> gradient(kSize);
      for (size_t i = 0; i < kSize; ++i) gradient[i] = std::sin(static_cast<float>(i));
      std::vector<float> row(kSize * (1 + updater.state_size()), 0.5F);
      std::vector<float> dense = row;
      std::vector<float> vector = row;
      const float* const gradients = gradient.data();
      update_rows(updater, {0, kSize}, std::array{row.data()}, &gradients, 1);
      const DenseUpdate update{updater, {dense.data(), kSize}, gradients, dense.data() + kSize};
      update_dense({&update, 1}, Team(on_three_threads));
      update_vectors(updater, kSize, std::array<float*, 2>{vector.data(), nullptr}, gradients);
      EXPECT_TRUE(dense == row) << text;
      EXPECT_TRUE(vector == row) << text;
    });
  }
}

}  // namespace
}  // namespace tidemill::sparse
