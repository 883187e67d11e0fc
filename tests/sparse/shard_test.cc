#include <cstring>
#include <map>

#include "sparse/space.h"
#include "support/testing.h"

namespace tidemill::sparse {
namespace {

// Keys that are listed once stay waiting.
Space space_of(const std::vector<uint64_t>& keys) {
  Space space(2);
  FoundRows found;
  const RowInitializer initialize = [](uint64_t key, float* row) { std::memcpy(row, &key, 8); };
  space.find_or_add(keys, {2, 7, initialize}, found);
  return space;
}

bool absorb(Space& into, const Space& from, Shard shard) {
  std::vector<std::byte> bytes;
  from.store([&](std::span<const std::byte> more) {
    bytes.insert(bytes.end(), more.begin(), more.end());
  });
  size_t at = 0;
  return into.absorb(from.counts(), shard, [&](std::span<std::byte> part) {
    std::copy_n(bytes.begin() + at, part.size(), part.begin());
    at += part.size();
  });
}

RC_GTEST_PROP(Shard, AnyNumberLoadsFromAnyOther, (const std::vector<uint16_t>& numbers)) {
  std::vector<uint64_t> keys;
  std::map<uint64_t, int> times;
  for (const uint64_t number : numbers) ++times[keys.emplace_back(number % 50)];
  const Space whole = space_of(keys);
  const uint32_t before = *rc::gen::inRange(1, 8);
  const uint32_t after = *rc::gen::inRange(1, 8);
  uint64_t entries = 0;
  for (Shard loaded{0, after}; loaded.index < after; ++loaded.index) {
    Space space(2);
    for (Shard stored{0, before}; stored.index < before; ++stored.index) {
      Space part(2);
      RC_ASSERT(absorb(part, whole, stored));
      RC_ASSERT(!stored.overlaps(loaded) || absorb(space, part, loaded));
    }
    entries += space.counts().entries();
    FoundRows found;
    space.find(keys, found);
    for (size_t i = 0; i < keys.size(); ++i) {
      const float* const row = found.rows[i];
      RC_ASSERT((row != nullptr) == (loaded.holds(keys[i]) && times[keys[i]] > 1));
      uint64_t content = keys[i];
      if (row != nullptr) std::memcpy(&content, row, 8);
      RC_ASSERT(content == keys[i]);
    }
  }
  RC_ASSERT(entries == times.size());
}

TEST(Shard, AKeyInTwoShardsIsDamage) {
  Space space = space_of({1, 1});
  EXPECT_FALSE(absorb(space, space_of({1, 1}), {}));
}

}  // namespace
}  // namespace tidemill::sparse
