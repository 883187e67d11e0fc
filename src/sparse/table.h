#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "base/team.h"
#include "sparse/keys.h"
#include "sparse/remote_table.h"
#include "sparse/space.h"

namespace tidemill::sparse {

// The embedding table: one row of floats for each key, with no two keys sharing one. What the
// floats mean is up to the caller.
//
// Each space has its own index and lock, taken once for a batch. Every method is thread-safe unless
// it says otherwise. The table does not order reads and writes of the rows themselves.
class Table final : public RowSource {
 public:
  struct Limits {
    // A key gets a row when it is met for this many times.
    uint32_t min_count = 1;
    // Of index and rows together. The keys met longest ago make room. 0 is no limit.
    uint64_t max_bytes = 0;
  };
  Table(size_t spaces, uint32_t row_floats, RowInitializer initialize = {});

  uint32_t row_floats() const { return row_floats_; }
  size_t space_count() const override { return spaces_.size(); }
  SpaceSize size_of(size_t space) const override;
  Space::Counts counts() const;
  uint64_t bytes() const { return total_size().bytes; }
  // Rows removed to stay under max_bytes, since the limits were set.
  uint64_t evicted() const { return evicted_; }

  [[nodiscard]] Lease find(const KeyBatch& keys, RowBatch& rows,
                           const Team& team = Team()) const override;
  [[nodiscard]] Lease find_or_add(const KeyBatch& keys, RowBatch& rows, const Team& team = Team());

  // Keys carry the stamp of the clock when they were last met by find_or_add().
  uint32_t clock() const { return clock_; }
  // Returns the new time, which no key carries yet.
  uint32_t advance_clock();
  // Removes keys with an earlier stamp. Returns how many had rows.
  uint64_t expire_before(uint32_t stamp);

  bool absorb(size_t space, Space::Counts counts, Shard shard,
              const std::function<void(std::span<std::byte>)>& read);

  // A hollow table was loaded without its rows, and must not pass for an empty one.
  bool is_hollow() const { return hollow_; }
  void require_rows() const;
  // What stands in for a hollow table, or null.
  RemoteTable* remote() const { return remote_.get(); }
  const RowSource& rows() const {
    return remote_ ? *remote_ : static_cast<const RowSource&>(*this);
  }

  // Not thread-safe, though different threads may take different spaces.
  void set_limits(Limits limits);
  void set_initializer(RowInitializer initialize) { initialize_ = std::move(initialize); }
  void set_hollow(bool hollow) { hollow_ = hollow; }
  // A hollow table still has the size of its stored rows.
  void count_absent(size_t space, Space::Counts counts);
  void set_remote(std::shared_ptr<RemoteTable> remote) { remote_ = std::move(remote); }
  void set_clock(uint32_t stamp) { clock_ = stamp; }
  Space& space(size_t index) { return spaces_[index].space; }
  const Space& space(size_t index) const { return spaces_[index].space; }

 private:
  struct GuardedSpace {
    explicit GuardedSpace(uint32_t row_floats) : space(row_floats) {}
    mutable std::shared_mutex mutex;
    Space space;
    SpaceSize absent;
  };

  void add_batch(const KeyBatch& keys, RowBatch& rows, const Team& team);
  void add_row_by_row(const KeyBatch& keys, RowBatch& rows);
  uint64_t bytes_with(const std::vector<size_t>& more) const;
  uint64_t bytes_after(const KeyBatch& keys) const;
  void make_room(const KeyBatch& keys);
  void evict_share(double share);
  uint64_t remove_below(uint64_t freshness);

  uint32_t row_floats_;
  RowInitializer initialize_;
  Limits limits_;
  bool hollow_ = false;
  std::shared_ptr<RemoteTable> remote_;
  std::deque<GuardedSpace> spaces_;
  // Held alone while rows move.
  mutable std::shared_mutex moving_;
  // Under a memory cap, one batch at a time checks for room and takes it.
  std::mutex growing_;
  std::atomic<uint32_t> clock_ = 1;
  std::atomic<uint64_t> batches_ = 0;
  std::atomic<uint64_t> evicted_ = 0;
};

}  // namespace tidemill::sparse
