#include "sparse/key_index.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace tidemill::sparse {
namespace {

// Small indexes are at most half full, for speed. Large ones are from 64% to 80% full.
constexpr size_t kSmallBuckets = 1024;

size_t capacity_of(size_t buckets) {
  return buckets <= kSmallBuckets ? buckets * 2 : buckets * 16 / 5;
}

}  // namespace

size_t KeyIndex::buckets_for(size_t entries) {
  size_t buckets = Pages::kSize / sizeof(Bucket);
  while (capacity_of(buckets) < entries) {
    buckets +=
        buckets < kSmallBuckets ? buckets : round_up(buckets / 4, Pages::kSize / sizeof(Bucket));
  }
  return buckets;
}

KeyIndex::KeyIndex(size_t entries)
    : bucket_count_(buckets_for(entries)),
      capacity_(capacity_of(bucket_count_)),
      pages_(bytes(), bytes() >= Pages::kHugeSize) {}

KeyIndex::Place KeyIndex::probe(uint64_t key) const {
  for (size_t at = home(key);; at = at + 1 == bucket_count_ ? 0 : at + 1) {
    Bucket& bucket = buckets()[at];
    const unsigned way = bucket.candidate(key);
    if (bucket.keys[way] == key) return {bucket, way};
    if (bucket.values.back() == 0) return {bucket, bucket.used()};
  }
}

uint32_t KeyIndex::find(uint64_t key) const {
  const Place place = probe(key);
  return place.bucket.values[place.way];
}

KeyIndex::Slot KeyIndex::find_or_add(uint64_t key) {
  const Place place = probe(key);
  if (place.bucket.values[place.way] == 0) {
    if (size_ == capacity_) {
      rebuild(size_ + 1);
      return find_or_add(key);
    }
    place.bucket.keys[place.way] = key;
    ++size_;
  }
  return {place.bucket.values[place.way], place.bucket.stamps[place.way]};
}

void KeyIndex::append(const Entry& entry) {
  size_t at = home(entry.key);
  while (buckets()[at].values.back() != 0) at = at + 1 == bucket_count_ ? 0 : at + 1;
  Bucket& bucket = buckets()[at];
  const unsigned way = bucket.used();
  bucket.keys[way] = entry.key;
  bucket.values[way] = entry.value;
  bucket.stamps[way] = entry.stamp;
  ++size_;
}

template <class Visit>
void KeyIndex::for_each_run(const Bucket* buckets, size_t count, Visit visit) {
  constexpr size_t kBucketsPerRun = 1024;
  std::vector<Entry> run(std::min(count, kBucketsPerRun) * Bucket::kWays);
  for (size_t at = 0; at < count;) {
    size_t size = 0;
    for (const size_t end = std::min(at + kBucketsPerRun, count); at < end; ++at) {
      const Bucket& bucket = buckets[at];
      for (unsigned way = 0; way < Bucket::kWays; ++way) {
        run[size] = {bucket.keys[way], bucket.values[way], bucket.stamps[way]};
        size += bucket.values[way] != 0 ? 1 : 0;
      }
    }
    visit(std::span(run).first(size), at);
  }
}

void KeyIndex::for_each_run(const std::function<void(std::span<const Entry>)>& visit) const {
  for_each_run(buckets(), bucket_count_, [&](std::span<Entry> run, size_t) { visit(run); });
}

void KeyIndex::sample(size_t count, const std::function<void(const Entry&)>& visit) const {
  // Buckets are in hash order, so the first ones are a fair sample.
  const size_t share = count >= size_ ? bucket_count_ : bucket_count_ * count / size_ + 1;
  for_each_run(buckets(), share,
               [&](std::span<Entry> run, size_t) { std::ranges::for_each(run, visit); });
}

void KeyIndex::rebuild(size_t entries, const std::function<void(std::span<Entry>)>& edit) {
  KeyIndex rebuilt(entries);
  size_t ready = 0;
  for_each_run(buckets(), bucket_count_, [&](std::span<Entry> run, size_t buckets_done) {
    const auto reached =
        static_cast<size_t>(__uint128_t{rebuilt.bytes()} * buckets_done / bucket_count_);
    if (reached >= ready) {
      const size_t end = round_up(reached + 1, Pages::kHugeSize);
      rebuilt.pages_.populate(std::exchange(ready, end), end);
    }
    if (edit) edit(run);
    for (const Entry& entry : run) {
      if (entry.value != 0) rebuilt.append(entry);
    }
    const size_t done = buckets_done * sizeof(Bucket);
    if (done % Pages::kHugeSize == 0) pages_.release(done - Pages::kHugeSize, done);
  });
  *this = std::move(rebuilt);
}

}  // namespace tidemill::sparse
