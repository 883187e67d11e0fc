#include "sparse/table.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"

namespace tidemill::sparse {

Table::Table(size_t spaces, uint32_t row_floats, RowInitializer initialize)
    : row_floats_(row_floats), initialize_(std::move(initialize)) {
  for (size_t i = 0; i < spaces; ++i) spaces_.emplace_back(row_floats);
}

SpaceSize Table::size_of(size_t space) const {
  const GuardedSpace& guarded = spaces_[space];
  if (hollow_) return guarded.absent;
  const std::shared_lock lock(guarded.mutex);
  return {guarded.space.counts().keys, guarded.space.counts().waiting, guarded.space.bytes()};
}

Space::Counts Table::counts() const {
  const SpaceSize total = total_size();
  return {total.keys, total.waiting};
}

uint64_t Table::bytes_with(const std::vector<size_t>& more) const {
  uint64_t total = 0;
  for (size_t i = 0; i < spaces_.size(); ++i) {
    const std::shared_lock lock(spaces_[i].mutex);
    total += spaces_[i].space.bytes(more[i]);
  }
  return total;
}

Table::Lease Table::find(const KeyBatch& keys, RowBatch& rows, const Team& team) const {
  require_rows();
  Lease lease(moving_);
  rows.resize(keys.features.size());
  team.for_each(rows.size(), [&](size_t f) {
    const GuardedSpace& guarded = spaces_[keys.features[f].space];
    const std::shared_lock lock(guarded.mutex);
    guarded.space.find(keys.features[f].keys, rows[f]);
  });
  return lease;
}

Table::Lease Table::find_or_add(const KeyBatch& keys, RowBatch& rows, const Team& team) {
  // A new stamp makes every key in use be written again, so the clock is fast only when it matters.
  constexpr uint64_t kBatchesPerStamp = 2048;
  require_rows();
  std::unique_lock growing(growing_, std::defer_lock);
  if (limits_.max_bytes > 0) {
    growing.lock();
    make_room(keys);
  }
  if (growing || ++batches_ % kBatchesPerStamp == 0) advance_clock();
  Lease lease(moving_);
  const auto may_repeat = [](const FeatureKeys& feature) { return !feature.rows.empty(); };
  if (limits_.min_count > 1 && keys.features.size() > spaces_.size() &&
      std::ranges::any_of(keys.features, may_repeat)) {
    add_row_by_row(keys, rows);
  } else {
    add_batch(keys, rows, team);
  }
  return lease;
}

void Table::add_batch(const KeyBatch& keys, RowBatch& rows, const Team& team) {
  rows.resize(keys.features.size());
  const Space::Admission admission{limits_.min_count, clock_, initialize_};
  const auto add = [&](size_t feature, auto... lock_mode) {
    const FeatureKeys& asked = keys.features[feature];
    GuardedSpace& guarded = spaces_[asked.space];
    const std::unique_lock lock(guarded.mutex, lock_mode...);
    if (lock) guarded.space.find_or_add(asked.keys, admission, rows[feature], asked.times);
    return lock.owns_lock();
  };
  std::vector<uint8_t> busy(rows.size());
  team.for_each(rows.size(), [&](size_t f) { busy[f] = add(f, std::try_to_lock) ? 0 : 1; });
  for (size_t feature = 0; feature < rows.size(); ++feature) {
    if (busy[feature] != 0) add(feature);
  }
}

// Where features share a space, which occurrence of a key admits it must not depend on where
// batches are cut. So they are looked up as one feature, in the order of their rows.
void Table::add_row_by_row(const KeyBatch& keys, RowBatch& rows) {
  // Of each space: row, feature and position.
  std::vector<std::vector<std::array<uint32_t, 3>>> orders(spaces_.size());
  rows.resize(keys.features.size());
  for (uint32_t f = 0; f < rows.size(); ++f) {
    const FeatureKeys& feature = keys.features[f];
    rows[f].rows.resize(feature.size());
    rows[f].unseen = 0;
    auto& order = orders[feature.space];
    for (uint32_t i = 0; i < feature.size(); ++i) order.push_back({feature.rows[i], f, i});
  }
  KeyBatch merged;
  for (uint32_t space = 0; space < orders.size(); ++space) {
    std::ranges::sort(orders[space]);
    merged.features.push_back({.space = space});
    for (const auto& [row, f, i] : orders[space]) {
      merged.features.back().keys.push_back(keys.features[f].keys[i]);
    }
  }
  RowBatch found;
  add_batch(merged, found, Team());
  for (size_t space = 0; space < orders.size(); ++space) {
    auto next = found[space].rows.begin();
    for (const auto& [row, f, i] : orders[space]) {
      rows[f].rows[i] = *next++;
      rows[f].unseen += rows[f].rows[i] == nullptr ? 1 : 0;
    }
  }
}

bool Table::absorb(size_t space, Space::Counts counts, Shard shard,
                   const std::function<void(std::span<std::byte>)>& read) {
  const std::unique_lock lock(spaces_[space].mutex);
  return spaces_[space].space.absorb(counts, shard, read);
}

void Table::count_absent(size_t space, Space::Counts counts) {
  spaces_[space].absent += {counts.keys, counts.waiting, Space::stored_bytes(counts, row_floats_)};
}

void Table::require_rows() const {
  if (!hollow_) return;
  fail(
      "a run on Spark left this model's tables in its folder; load them with tm.load, or continue "
      "from there");
}

uint32_t Table::advance_clock() {
  if (clock_ > UINT32_MAX - 1024) fail("the model has reached the limit of four billion batches");
  return ++clock_;
}

uint64_t Table::expire_before(uint32_t stamp) { return remove_below(uint64_t{stamp} << 32); }

uint64_t Table::remove_below(uint64_t freshness) {
  const std::unique_lock moving(moving_);
  uint64_t removed = 0;
  for (GuardedSpace& guarded : spaces_) {
    const std::unique_lock lock(guarded.mutex);
    removed += guarded.space.remove_below(freshness);
  }
  return removed;
}

void Table::set_limits(Limits limits) {
  in_range("min_count", limits.min_count, 1, kMaxMinCount);
  limits_ = limits;
  evicted_ = 0;
}

// At least the table's size once it has taken in `keys`.
uint64_t Table::bytes_after(const KeyBatch& keys) const {
  std::vector<size_t> more(spaces_.size());
  for (const FeatureKeys& feature : keys.features) more[feature.space] += feature.size();
  if (const uint64_t most = bytes_with(more); most <= limits_.max_bytes) return most;

  thread_local RowBatch rows;
  const Lease lease = find(keys, rows);
  std::ranges::fill(more, 0);
  std::vector<uint64_t> absent;
  for (size_t f = 0; f < rows.size(); ++f) {
    absent.clear();
    for (size_t i = 0; i < rows[f].rows.size(); ++i) {
      if (rows[f].rows[i] == nullptr) absent.push_back(keys.features[f].keys[i]);
    }
    std::ranges::sort(absent);
    more[keys.features[f].space] += std::unique(absent.begin(), absent.end()) - absent.begin();
  }
  return bytes_with(more);
}

void Table::make_room(const KeyBatch& keys) {
  // Evicting rebuilds the index, so it frees more than one batch needs.
  constexpr double kSpare = 0.1;
  for (uint64_t needed = 0; (needed = bytes_after(keys)) > limits_.max_bytes;) {
    if (counts().entries() == 0) {
      fail("max_memory is {}, but one batch of these rows needs {}", format_size(limits_.max_bytes),
           format_size(needed));
    }
    const double excess = 1 - static_cast<double>(limits_.max_bytes) / static_cast<double>(needed);
    evict_share(std::min(excess, 0.5) + kSpare);
  }
}

// A sample sets the limit, so the share is approximate, but no key outlives a fresher one.
void Table::evict_share(double share) {
  constexpr double kSampleSize = 16 << 10;
  const auto entries = static_cast<double>(counts().entries());
  std::vector<uint64_t> sample;
  for (const GuardedSpace& guarded : spaces_) {
    const std::shared_lock lock(guarded.mutex);
    guarded.space.sample_freshness(kSampleSize / std::max(entries, 1.0), sample);
  }
  if (sample.empty()) return;
  const auto limit =
      sample.begin() + static_cast<ptrdiff_t>(share * static_cast<double>(sample.size()));
  std::ranges::nth_element(sample, limit);
  evicted_ += remove_below(*limit + 1);
}

}  // namespace tidemill::sparse
