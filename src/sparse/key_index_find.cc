#include <algorithm>
#include <array>

#include "sparse/key_index.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sparse/key_index_find.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tidemill::sparse::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

HWY_INLINE uint32_t value_in(const Bucket& bucket, uint64_t key, uint32_t stamp,
                             uint32_t stamp_mask) {
  const hn::CappedTag<uint64_t, Bucket::kWays> d;
  unsigned matches = 0;
  for (size_t way = 0; way < Bucket::kWays; way += hn::Lanes(d)) {
    uint64_t bits = 0;
    hn::StoreMaskBits(d, hn::Eq(hn::Load(d, &bucket.keys[way]), hn::Set(d, key)),
                      reinterpret_cast<uint8_t*>(&bits));
    matches |= static_cast<unsigned>(bits) << way;
  }
  const unsigned way = __builtin_ctz(matches | 1U << (Bucket::kWays - 1));
  const uint32_t value = bucket.values[way];
  const uint32_t current = (bucket.stamps[way] & stamp_mask) == stamp ? matches : 0;
  return value & -uint32_t{current != 0};
}

void find_most_kernel(const Bucket* buckets, size_t count, std::span<const uint64_t> keys,
                      uint32_t stamp, uint32_t* values) {
  constexpr size_t kAhead = 32;
  constexpr size_t kCachedBuckets = 256;
  const uint32_t stamp_mask = stamp == 0 ? 0 : UINT32_MAX;
  const auto home = [&](size_t i) HWY_ATTR { return buckets + Bucket::home(keys[i], count); };
  size_t i = 0;
  if (count > kCachedBuckets && keys.size() >= kAhead) {
    std::array<const Bucket*, kAhead> coming{};
    for (size_t j = 0; j < kAhead; ++j) __builtin_prefetch(coming[j] = home(j));
    for (; i + kAhead < keys.size(); ++i) {
      values[i] = value_in(*coming[i % kAhead], keys[i], stamp, stamp_mask);
      __builtin_prefetch(coming[i % kAhead] = home(i + kAhead));
    }
  }
  for (; i < keys.size(); ++i) values[i] = value_in(*home(i), keys[i], stamp, stamp_mask);
}

}  // namespace tidemill::sparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tidemill::sparse {

HWY_EXPORT(find_most_kernel);

void KeyIndex::find_most(std::span<const uint64_t> keys, uint32_t stamp, uint32_t* values) const {
  HWY_DYNAMIC_DISPATCH(find_most_kernel)(buckets(), bucket_count_, keys, stamp, values);
}

}  // namespace tidemill::sparse
#endif
