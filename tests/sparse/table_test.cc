#include "sparse/table.h"

#include <cstring>
#include <map>
#include <numeric>
#include <random>

#include "base/parallel.h"
#include "support/testing.h"

namespace tidemill::sparse {
namespace {

using Keys = std::vector<uint64_t>;

float mark_of(uint64_t key) { return static_cast<float>(key % 1'000'003); }

Table make_table(size_t spaces = 1, uint32_t row_floats = 3) {
  return {spaces, row_floats,
          [row_floats](uint64_t key, float* row) { row[row_floats - 1] = mark_of(key); }};
}

KeyBatch batch_of(const Keys& keys, uint32_t space = 0) {
  return {.features = {{.keys = keys, .space = space}}};
}

Keys sequence(uint64_t first, size_t count) {
  Keys keys(count);
  std::iota(keys.begin(), keys.end(), first);
  return keys;
}

std::vector<float*> add(Table& table, const Keys& keys) {
  RowBatch found;
  std::ignore = table.find_or_add(batch_of(keys), found);
  return found[0].rows;
}

std::vector<float*> find(const Table& table, const Keys& keys) {
  RowBatch found;
  std::ignore = table.find(batch_of(keys), found);
  return found[0].rows;
}

void copy_through_bytes(const Space& from, Space& to) {
  std::vector<std::byte> bytes;
  from.store([&](std::span<const std::byte> part) {
    bytes.insert(bytes.end(), part.begin(), part.end());
  });
  std::span<const std::byte> rest = bytes;
  EXPECT_TRUE(to.restore(from.counts(), [&](std::span<std::byte> part) {
    std::ranges::copy(rest.first(part.size()), part.begin());
    rest = rest.subspan(part.size());
  }));
  EXPECT_TRUE(rest.empty());
}

// Each row counts its key's occurrences, and a std::map does the same.
void compare_with_a_map() {
  struct Plain {
    uint32_t met = 0;
    uint32_t stamp = 0;
  };
  const auto min_count = *rc::gen::inRange<uint32_t>(1, 4);
  const auto range = *rc::gen::element<uint64_t>(5, 300, 20'000);
  std::mt19937_64 random(*rc::gen::arbitrary<uint32_t>());
  Table table = make_table();
  table.set_limits({min_count});
  std::map<uint64_t, Plain> plain;
  for (int step = 0; step < 12; ++step) {
    const uint32_t stamp = table.advance_clock();
    Keys keys(random() % 1500);
    // Includes 0 and the largest key.
    for (uint64_t& key : keys) key = random() % range - 1;
    const std::vector<float*> rows = add(table, keys);
    for (size_t i = 0; i < keys.size(); ++i) {
      Plain& entry = plain[keys[i]];
      entry = {entry.met + 1, stamp};
      RC_ASSERT((rows[i] != nullptr) == (entry.met >= min_count));
      if (rows[i] != nullptr) rows[i][0] += 1;
    }
    if (random() % 4 == 0) {
      const uint32_t oldest = stamp - random() % 2;
      table.expire_before(oldest);
      std::erase_if(plain, [&](const auto& item) { return item.second.stamp < oldest; });
    }
  }
  Table restored = make_table();
  copy_through_bytes(table.space(0), restored.space(0));
  RC_ASSERT(restored.counts().entries() == plain.size());
  const Keys all = sequence(UINT64_MAX, range);
  const std::vector<float*> rows = find(restored, all);
  for (size_t i = 0; i < all.size(); ++i) {
    const uint32_t met = plain.contains(all[i]) ? plain[all[i]].met : 0;
    if (met < min_count) {
      RC_ASSERT(rows[i] == nullptr);
    } else {
      RC_ASSERT(rows[i][0] == static_cast<float>(met - min_count + 1));
      RC_ASSERT(rows[i][2] == mark_of(all[i]));
    }
  }
}

TEST(Table, BehavesAsAMapThroughAdmissionExpiryAndStorage) {
  on_every_target([] { EXPECT_TRUE(rc::check(compare_with_a_map)); });
}

TEST(Table, GrowsWithoutMovingRowsAndWithinTwiceItsKeysAndRows) {
  Table table = make_table();
  const std::vector<float*> first = add(table, sequence(0, 20'000));
  for (uint64_t keys = 20'000; keys < 600'000; keys += 5000) {
    add(table, sequence(keys, 5000));
    ASSERT_LE(table.bytes(), 2 * (keys + 5000) * (8 + 12));
  }
  EXPECT_EQ(find(table, sequence(0, 20'000)), first);
  EXPECT_EQ(table.counts().keys, 600'000);
}

TEST(Table, StaysUnderItsCapByEvictingTheStalest) {
  constexpr uint64_t kCap = 1 << 20;
  Table table = make_table();
  table.set_limits({.max_bytes = kCap});
  const Keys kept_fresh = sequence(1'000'000, 100);
  for (uint64_t batch = 0; batch < 200; ++batch) {
    for (float* const row : add(table, kept_fresh)) row[0] += 1;
    add(table, sequence(batch * 1000, 1000));
    ASSERT_LE(table.bytes(), kCap);
  }
  for (const float* const row : find(table, kept_fresh)) EXPECT_EQ(row[0], 200);
  EXPECT_EQ(table.evicted() + table.counts().keys, 200'100);
  EXPECT_GT(table.bytes(), kCap / 2);
  // Only the oldest batch that is left may be there in part.
  const std::vector<float*> rows = find(table, sequence(0, 200'000));
  const auto oldest = std::ranges::find_if(rows, [](const float* row) { return row != nullptr; });
  EXPECT_EQ(std::count(oldest + 1000, rows.end(), nullptr), 0);
}

TEST(Table, CountsWaitingKeysAgainstItsCap) {
  Table table = make_table();
  table.set_limits({.min_count = 2, .max_bytes = 1 << 20});
  for (uint64_t batch = 0; batch < 200; ++batch) add(table, sequence(batch * 1000, 1000));
  EXPECT_LE(table.bytes(), 1 << 20);
  EXPECT_GT(table.counts().waiting, 10'000);
}

TEST(Table, RefusesACapBelowOneBatch) {
  Table table = make_table();
  table.set_limits({.max_bytes = 10'000});
  EXPECT_THAT([&] { add(table, sequence(0, 5000)); }, fails_with("one batch of these rows needs"));
}

class TableUnderThreads : public testing::TestWithParam<uint64_t> {};

TEST_P(TableUnderThreads, GivesEveryKeyItsOwnRow) {
  constexpr uint64_t kKeys = 60'000;
  const uint64_t cap = GetParam();
  Table table = make_table(2, 5);
  table.set_limits({.max_bytes = cap});
  parallel_for(600, 4, [&](size_t task) {
    Keys keys(500);
    for (size_t i = 0; i < keys.size(); ++i) keys[i] = (task / 4 * 400 + i * 7) % kKeys;
    KeyBatch batch = batch_of(keys);
    batch.features.push_back({.keys = sequence(task * 100, 100), .space = 1});
    RowBatch found;
    if (task % 50 == 49) table.expire_before(0);
    const Table::Lease lease =
        task % 4 == 3 ? table.find(batch, found) : table.find_or_add(batch, found);
    for (size_t i = 0; i < keys.size(); ++i) {
      const float* const row = found[0].rows[i];
      ASSERT_TRUE(row != nullptr ? row[4] == mark_of(keys[i]) : task % 4 == 3);
    }
  });
  if (cap > 0) {
    EXPECT_LE(table.bytes(), cap);
    EXPECT_GT(table.evicted(), 0);
  } else {
    EXPECT_EQ(table.space(1).counts().keys, 45'000);
  }
}

INSTANTIATE_TEST_SUITE_P(WithAndWithoutACap, TableUnderThreads, testing::Values(0, 500'000));

TEST(Space, RefusesToStoreANanAndToRestoreASharedRow) {
  Table table = make_table();
  *add(table, {1, 2})[0] = NAN;
  EXPECT_THAT([&] { table.space(0).store([](auto) {}); }, fails_with("diverged"));

  const std::array<KeyIndex::Entry, 2> entries = {{{1, 1, 1}, {2, 1, 1}}};
  EXPECT_FALSE(Space(3).restore({2, 0}, [&](std::span<std::byte> part) {
    std::memcpy(part.data(), entries.data(), part.size());
  }));
}

}  // namespace
}  // namespace tidemill::sparse
