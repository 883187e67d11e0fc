#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "sparse/key_index.h"
#include "sparse/row_source.h"
#include "sparse/row_store.h"
#include "sparse/shard.h"

namespace tidemill::sparse {

// Gives a new row, which is zero, its first values.
using RowInitializer = std::function<void(uint64_t key, float* row)>;

constexpr uint32_t kMaxMinCount = 0xFFFF;

// The keys and rows of one feature, or of the features that share an alias. Not thread-safe.
class Space {
 public:
  struct Counts {
    uint64_t keys = 0;
    // Keys that are being counted, and have no row yet.
    uint64_t waiting = 0;

    uint64_t entries() const { return keys + waiting; }
  };
  struct Admission {
    uint32_t min_count;
    uint32_t stamp;
    const RowInitializer& initialize;
  };

  explicit Space(uint32_t row_floats) : row_floats_(row_floats), rows_(row_floats) {}

  Counts counts() const { return {rows_.size(), index_.size() - rows_.size()}; }
  // Resident bytes, were there `more` new keys with rows.
  size_t bytes(size_t more = 0) const;

  void find(std::span<const uint64_t> keys, FoundRows& found) const;
  // Key i counts as met `times[i]` times, or without `times` once.
  void find_or_add(std::span<const uint64_t> keys, const Admission& admission, FoundRows& found,
                   std::span<const uint32_t> times = {});

  // Those that have rows.
  void for_each_key(const std::function<void(uint64_t)>& visit) const;

  // Keys in the order of this number are in order of age, and at random within a stamp.
  static uint64_t freshness(const KeyIndex::Entry& entry) {
    return uint64_t{entry.stamp} << 32 |
           static_cast<uint32_t>(entry.key * 0xD6E8FEB86659FD93 >> 32);
  }
  void sample_freshness(double share, std::vector<uint64_t>& out) const;
  // Removes the keys whose freshness is below `limit`, and moves other rows into their place.
  // Returns how many rows went.
  uint64_t remove_below(uint64_t limit);

  // The stored form is 16 bytes for each key, then the rows.
  static uint64_t stored_bytes(Counts counts, uint32_t row_floats);
  void store(const std::function<void(std::span<const std::byte>)>& write) const;
  // Fills an empty space. Returns false if the bytes make no sense.
  bool restore(Counts counts, const std::function<void(std::span<std::byte>)>& read);
  // The same for any space, which gains the stored keys that are in `shard`.
  bool absorb(Counts counts, Shard shard, const std::function<void(std::span<std::byte>)>& read);

 private:
  template <class Resolve>
  void look_up(std::span<const uint64_t> keys, uint32_t stamp, FoundRows& found,
               Resolve resolve) const;

  uint32_t row_floats_;
  KeyIndex index_;
  RowStore rows_;
};

}  // namespace tidemill::sparse
