#include "sparse/space.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace tidemill::sparse {
namespace {

using Entry = KeyIndex::Entry;
using Read = std::function<void(std::span<std::byte>)>;

// An index value is a row number, or this plus the times that a key without a row has been met.
constexpr uint32_t kWaiting = UINT32_MAX - kMaxMinCount;

bool is_row(uint32_t value) { return value - 1 < kWaiting - 1; }

bool all_finite(std::span<const float> values) {
  uint32_t bad = 0;
  for (const float value : values) bad |= uint32_t{!(std::abs(value) < INFINITY)};
  return bad == 0;
}

// False unless each row has one entry, and `take` accepts them all.
template <class Take>
bool read_entries(Space::Counts counts, const Read& read, Take take) {
  std::vector<bool> taken(counts.keys + 1);
  uint64_t rows = 0;
  std::vector<Entry> run;
  for (uint64_t done = 0; done < counts.entries(); done += run.size()) {
    run.resize(std::min<uint64_t>(counts.entries() - done, 16 << 10));
    read(std::as_writable_bytes(std::span(run)));
    for (const Entry& entry : run) {
      if (entry.value < kWaiting) {
        if (entry.value == 0 || entry.value > counts.keys || taken[entry.value]) return false;
        taken[entry.value] = true;
        ++rows;
      }
      if (!take(entry)) return false;
    }
  }
  return rows == counts.keys;
}

bool insert(KeyIndex& index, const Entry& entry) {
  const KeyIndex::Slot slot = index.find_or_add(entry.key);
  if (slot.value != 0) return false;
  slot.value = entry.value;
  slot.stamp = entry.stamp;
  return true;
}

}  // namespace

size_t Space::bytes(size_t more) const {
  const size_t index = more == 0 ? index_.bytes() : KeyIndex::bytes_for(index_.size() + more);
  return index + rows_.bytes_for(std::min<size_t>(rows_.size() + more, kWaiting));
}

// A first pass without branches settles most keys, and `resolve` gets the rest, in order.
template <class Resolve>
void Space::look_up(std::span<const uint64_t> keys, uint32_t stamp, FoundRows& found,
                    Resolve resolve) const {
  thread_local std::vector<uint32_t> scratch;
  const size_t count = keys.size();
  if (scratch.size() < 2 * count) scratch.resize(2 * count);
  uint32_t* const values = scratch.data();
  uint32_t* const rest = values + count;
  found.rows.resize(count);
  found.unseen = 0;
  float** const rows = found.rows.data();

  index_.find_most(keys, stamp, values);
  size_t rest_count = 0;
  for (uint32_t i = 0; i < count; ++i) {
    const uint32_t value = values[i];
    rows[i] = rows_.row(value);
    rest[rest_count] = i;
    rest_count += is_row(value) ? 0 : 1;
  }
  constexpr size_t kAhead = 8;
  for (size_t i = 0; i < rest_count; ++i) {
    if (i + kAhead < rest_count) index_.prefetch_overflow(keys[rest[i + kAhead]]);
    rows[rest[i]] = resolve(keys[rest[i]], rest[i]);
  }
}

void Space::find(std::span<const uint64_t> keys, FoundRows& found) const {
  look_up(keys, 0, found, [&](uint64_t key, uint32_t) -> float* {
    const uint32_t value = index_.find(key);
    if (is_row(value)) return rows_.row(value);
    ++found.unseen;
    return nullptr;
  });
}

void Space::find_or_add(std::span<const uint64_t> keys, const Admission& admission,
                        FoundRows& found, std::span<const uint32_t> times) {
  if (keys.size() >= kWaiting - rows_.size()) {
    fail("a feature has reached the limit of 4.29 billion keys");
  }
  look_up(keys, admission.stamp, found, [&](uint64_t key, uint32_t place) -> float* {
    const KeyIndex::Slot slot = index_.find_or_add(key);
    // Writing an unchanged stamp would take the cache line from the other cores.
    if (slot.stamp != admission.stamp) slot.stamp = admission.stamp;
    if (is_row(slot.value)) return rows_.row(slot.value);
    ++found.unseen;
    const uint32_t times_met =
        (slot.value == 0 ? 0 : slot.value - kWaiting) + (times.empty() ? 1 : times[place]);
    slot.value = kWaiting + std::min(times_met, kMaxMinCount);
    if (times_met < admission.min_count) return nullptr;
    rows_.resize(rows_.size() + 1);
    slot.value = rows_.size();
    float* const row = rows_.row(slot.value);
    // Written before it is read, so that a new page faults once.
    row[0] = row[row_floats_ - 1] = 0;
    if (admission.initialize) admission.initialize(key, row);
    return row;
  });
}

void Space::for_each_key(const std::function<void(uint64_t)>& visit) const {
  index_.for_each_run([&](std::span<const Entry> run) {
    for (const Entry& entry : run) {
      if (is_row(entry.value)) visit(entry.key);
    }
  });
}

void Space::sample_freshness(double share, std::vector<uint64_t>& out) const {
  const auto count = static_cast<size_t>(std::ceil(share * static_cast<double>(index_.size())));
  index_.sample(count, [&](const Entry& entry) { out.push_back(freshness(entry)); });
}

uint64_t Space::remove_below(uint64_t limit) {
  std::vector<bool> kept(size_t{rows_.size()} + 1);
  size_t entries = 0;
  uint32_t rows = 0;
  index_.for_each_run([&](std::span<const Entry> run) {
    for (const Entry& entry : run) {
      if (freshness(entry) < limit) continue;
      ++entries;
      if (!is_row(entry.value)) continue;
      kept[entry.value] = true;
      ++rows;
    }
  });
  if (entries == index_.size()) return 0;

  uint32_t gap = 0;
  index_.rebuild(entries, [&](std::span<Entry> run) {
    for (Entry& entry : run) {
      if (freshness(entry) < limit) {
        entry.value = 0;
      } else if (is_row(entry.value) && entry.value > rows) {
        do {
          ++gap;
        } while (kept[gap]);
        std::copy_n(rows_.row(entry.value), row_floats_, rows_.row(gap));
        entry.value = gap;
      }
    }
  });
  const uint32_t removed = rows_.size() - rows;
  rows_.resize(rows);
  return removed;
}

uint64_t Space::stored_bytes(Counts counts, uint32_t row_floats) {
  return counts.entries() * sizeof(Entry) + counts.keys * row_floats * sizeof(float);
}

void Space::store(const std::function<void(std::span<const std::byte>)>& write) const {
  index_.for_each_run([&](std::span<const Entry> run) { write(std::as_bytes(run)); });
  rows_.for_each_run([&](std::span<float> run) {
    if (!all_finite(run)) fail("training diverged: a weight is NaN or infinite");
    write(std::as_bytes(run));
  });
}

bool Space::restore(Counts counts, const Read& read) {
  if (counts.keys >= kWaiting) return false;
  index_.rebuild(counts.entries());
  if (!read_entries(counts, read, [&](const Entry& entry) { return insert(index_, entry); })) {
    return false;
  }
  rows_.resize(static_cast<uint32_t>(counts.keys));
  rows_.for_each_run([&](std::span<float> floats) { read(std::as_writable_bytes(floats)); });
  return true;
}

bool Space::absorb(Counts counts, Shard shard, const Read& read) {
  if (counts.keys >= kWaiting - rows_.size()) return false;
  std::vector<Entry> kept;
  const auto keep = [&](const Entry& entry) {
    if (shard.holds(entry.key)) kept.push_back(entry);
    return true;
  };
  if (!read_entries(counts, read, keep)) return false;
  // Keys in hash order would pile up in an index that is still growing.
  index_.reserve(index_.size() + kept.size());
  std::vector<uint32_t> numbers(counts.keys + 1);
  for (const Entry& entry : kept) {
    if (is_row(entry.value)) numbers[entry.value] = 1;
  }
  uint32_t rows = rows_.size();
  for (uint32_t& number : numbers) number = number == 0 ? 0 : ++rows;
  rows_.resize(rows);
  for (Entry& entry : kept) {
    if (is_row(entry.value)) entry.value = numbers[entry.value];
    if (!insert(index_, entry)) return false;
  }
  const size_t longest = (64 << 10) / row_floats_ + 1;
  std::vector<float> run;
  for (size_t first = 1; first < numbers.size(); first += longest) {
    const size_t count = std::min(longest, numbers.size() - first);
    run.resize(count * row_floats_);
    read(std::as_writable_bytes(std::span(run)));
    for (size_t i = 0; i < count; ++i) {
      const uint32_t number = numbers[first + i];
      if (number != 0) std::copy_n(&run[i * row_floats_], row_floats_, rows_.row(number));
    }
  }
  return true;
}

}  // namespace tidemill::sparse
