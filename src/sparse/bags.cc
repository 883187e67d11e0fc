#include "sparse/bags.h"

#include <algorithm>
#include <bit>
#include <span>

#include "base/error.h"

namespace tidemill::sparse {
namespace {

// Numbers keys in the order in which they are first met.
class Numbering {
 public:
  void start(size_t most_keys) {
    // Mostly empty, so that a probe seldom takes a second step.
    const size_t slots = std::bit_ceil(4 * most_keys + 2);
    shift_ = 64 - std::countr_zero(slots);
    slots_.assign(slots, 0);
    keys_.resize(std::max(keys_.size(), most_keys + 2));
    times_.assign(most_keys + 2, 0);
    size_ = 0;
  }

  // Whether a key is new cannot be predicted, so that takes no branch: a new key is written to the
  // next place, and then found there.
  void add(std::span<const uint64_t> batch, uint32_t first_number, uint32_t* numbers) {
    uint32_t* const slots = slots_.data();
    uint64_t* const keys = keys_.data();
    uint32_t* const times = times_.data();
    const size_t mask = slots_.size() - 1;
    const int shift = shift_;
    uint32_t size = size_;
    for (const uint64_t key : batch) {
      keys[0] = keys[size + 1] = key;
      size_t slot = key * 0x9E3779B97F4A7C15 >> shift;
      while (keys[slots[slot]] != key) slot = (slot + 1) & mask;
      const uint32_t is_new = slots[slot] == 0 ? 1 : 0;
      size += is_new;
      const uint32_t place = slots[slot] |= size & -is_new;
      ++times[place];
      *numbers++ = first_number + place - 1;
    }
    size_ = size;
  }

  uint32_t size() const { return size_; }

  void copy(uint32_t from, uint32_t to, FeatureKeys& out) const {
    out.keys.assign(keys_.begin() + 1 + from, keys_.begin() + 1 + to);
    out.times.assign(times_.begin() + 1 + from, times_.begin() + 1 + to);
  }

 private:
  // A slot holds a place in keys_ and times_, from 1.
  std::vector<uint32_t> slots_;
  std::vector<uint64_t> keys_;
  std::vector<uint32_t> times_;
  int shift_ = 0;
  uint32_t size_ = 0;
};

}  // namespace

Bags::Bags(KeyBatch batch) : keys(std::move(batch)) {
  const size_t features = keys.features.size();
  numbers.resize(features);
  first_numbers.resize(features);
  distinct.features.resize(features);
  for (uint32_t f = 0; f < features; ++f) {
    const uint32_t space = distinct.features[f].space = keys.features[f].space;
    sharers.resize(std::max<size_t>(sharers.size(), space + 1));
    sharers[space].push_back(f);
    key_count += keys.features[f].size();
  }
  if (std::max(key_count, keys.rows * features) > INT32_MAX) {
    fail("a batch has over two billion values; lower batch_size");
  }

  thread_local Numbering numbering;
  std::vector<uint32_t> ends;
  for (const std::vector<uint32_t>& group : sharers) {
    size_t most = 0;
    for (const uint32_t f : group) most += keys.features[f].size();
    numbering.start(most);
    ends.assign(1, 0);
    for (const uint32_t f : group) {
      numbers[f].resize(keys.features[f].size());
      numbering.add(keys.features[f].keys, distinct_count, numbers[f].data());
      ends.push_back(numbering.size());
    }
    for (size_t i = 0; i < group.size(); ++i) {
      first_numbers[group[i]] = distinct_count + ends[i];
      numbering.copy(ends[i], ends[i + 1], distinct.features[group[i]]);
    }
    distinct_count += numbering.size();
  }
}

}  // namespace tidemill::sparse
