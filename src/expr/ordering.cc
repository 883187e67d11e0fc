#include "expr/ordering.h"

#include <arrow/array/array_binary.h>
#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>

#include "base/random.h"
#include "base/short_text.h"
#include "expr/kernels.h"
#include "expr/tasks.h"

namespace tidemill::expr {
namespace {

constexpr uint64_t kTopBit = uint64_t{1} << 63;
// Text is compared this many bytes at a time.
constexpr size_t kTextStep = 11;

__uint128_t number_of(const Item& item) { return std::bit_cast<__uint128_t>(item); }
__uint128_t key_of(const Item& item) { return number_of(item) >> 32; }

// Turns the values of one key into Items.
class KeyReader {
 public:
  explicit KeyReader(const SortKey& key)
      : kind_(kind_of(key.values->type())),
        array_(kind_ == Kind::kText || kind_ == Kind::kFloat ? key.values
                                                             : as_integers(key.values)),
        presence_(*array_),
        words_(array_->data()->GetValues<uint64_t>(1)),
        flip_(key.descending ? UINT64_MAX : 0) {}

  Item item(uint32_t row, size_t depth) const {
    const Item null = {row, UINT32_MAX, UINT64_MAX};
    if (!presence_.has(row)) return null;
    if (kind_ == Kind::kText) return text_item(row, depth);
    if (kind_ != Kind::kFloat) return {row, 0, words_[row] ^ kTopBit ^ flip_};
    const double number = std::bit_cast<double>(words_[row]) + 0.0;
    const auto bits = std::bit_cast<uint64_t>(number);
    return std::isnan(number) ? null : Item{row, 0, bits ^ (-(bits >> 63) | kTopBit) ^ flip_};
  }

  // Whether rows that have this item may still differ in this key.
  bool goes_on(const Item& item) const {
    return kind_ == Kind::kText && !item.is_null() && ((item.low ^ flip_) & 0xFF) > kTextStep + 1;
  }

  bool is_text() const { return kind_ == Kind::kText; }
  void prefetch(uint32_t row) const { __builtin_prefetch(words_ + row); }

 private:
  // The bytes, padded with zeros, then one more than the length that was left, up to 13.
  Item text_item(uint32_t row, size_t depth) const {
    const std::string_view text =
        static_cast<const arrow::LargeStringArray&>(*array_).GetView(row).substr(depth * kTextStep);
    const ShortText bytes = ShortText::copy(text.substr(0, kTextStep));
    const uint64_t high = __builtin_bswap64(bytes.head >> 32 | bytes.tail << 32);
    const uint32_t low =
        __builtin_bswap32(bytes.tail >> 32) | (std::min(text.size(), kTextStep + 1) + 1);
    return {row, static_cast<uint32_t>(low ^ flip_), high ^ flip_};
  }

  Kind kind_;
  Array array_;
  Presence presence_;
  const uint64_t* words_;
  uint64_t flip_;
};

// Sorts the items of one bucket, then each run of ties by what follows in their keys.
class BucketSorter {
 public:
  BucketSorter(std::span<const KeyReader> keys, Ordering& ordering)
      : keys_(keys), items_(ordering.items.data()), tied_(ordering.tied) {}

  void sort(size_t first, size_t end) {
    sort_run({first, end});
    while (!runs_.empty()) {
      const Run run = runs_.back();
      runs_.pop_back();
      const KeyReader& key = keys_[run.key];
      for (size_t i = run.first; i < run.end; ++i) {
        key.prefetch(items_[std::min(i + 16, run.end - 1)].row);
        items_[i] = key.item(items_[i].row, run.depth);
      }
      sort_run(run);
    }
  }

 private:
  struct Run {
    size_t first;
    size_t end;
    size_t key = 0;
    size_t depth = 0;
  };

  void sort_run(const Run& run) {
    sort_items({items_ + run.first, items_ + run.end});
    const bool is_last = run.key + 1 == keys_.size();
    if (is_last && tied_.empty() && !keys_[run.key].is_text()) return;
    for (size_t first = run.first, end = 0; first < run.end; first = end) {
      for (end = first + 1; end < run.end && key_of(items_[end]) == key_of(items_[first]);) ++end;
      if (end - first == 1) continue;
      if (keys_[run.key].goes_on(items_[first])) {
        runs_.push_back({first, end, run.key, run.depth + 1});
      } else if (!is_last) {
        runs_.push_back({first, end, run.key + 1});
      } else if (!tied_.empty()) {
        std::fill(&tied_[first + 1], tied_.data() + end, 1);
      }
    }
  }

  void sort_items(std::span<Item> items) const {
    constexpr size_t kFew = 24;
    if (std::ranges::is_sorted(items, {}, number_of)) return;
    if (items.size() > kFew) {
      sorter_(reinterpret_cast<hwy::uint128_t*>(items.data()), items.size(), hwy::SortAscending());
      return;
    }
    // Counting each item's place has no branches to mispredict.
    std::array<Item, kFew> copy;  // NOLINT(*-member-init)
    std::ranges::copy(items, copy.begin());
    for (size_t i = 0; i < items.size(); ++i) {
      size_t place = 0;
      for (size_t j = 0; j < items.size(); ++j) {
        place += number_of(copy[j]) < number_of(copy[i]) ? 1 : 0;
      }
      items[place] = copy[i];
    }
  }

  std::span<const KeyReader> keys_;
  Item* items_;
  std::vector<uint8_t>& tied_;
  std::vector<Run> runs_;
  hwy::Sorter sorter_;
};

// A group with so many of the rows that one core should not sort it. Its rows go to buckets of
// their own, by ranges of the first key.
struct Giant {
  static constexpr size_t kBuckets = 32;

  uint32_t group;
  std::array<__uint128_t, kBuckets> floors;

  uint32_t bucket(const Item& item) const {
    size_t at = 0;
    for (size_t step = kBuckets / 2; step > 0; step /= 2) {
      at += floors[at + step] <= key_of(item) ? step : 0;
    }
    return at;
  }
};

// In the order of their groups.
std::vector<Giant> find_giants(const Groups& groups, const KeyReader& key) {
  constexpr size_t kSample = 4096;
  std::vector<Giant> giants;
  if (groups.rows < 16 * kBlockRows) return giants;
  std::vector<std::pair<uint32_t, __uint128_t>> sample(kSample);
  for (size_t i = 0; i < kSample; ++i) {
    const uint32_t row = random_bits(0, i) % groups.rows;
    sample[i] = {groups.of(row), key_of(key.item(row, 0))};
  }
  std::ranges::sort(sample);
  for (size_t first = 0, end = 0; first < kSample; first = end) {
    while (end < kSample && sample[end].first == sample[first].first) ++end;
    if (end - first < kSample / 8) continue;
    Giant& giant = giants.emplace_back(Giant{sample[first].first});
    for (size_t b = 0; b < Giant::kBuckets; ++b) {
      giant.floors.at(b) = sample[first + (end - first) * b / Giant::kBuckets].second;
    }
  }
  return giants;
}

// Each row's bucket: its group, or past the groups one of a giant's.
Values<uint32_t> buckets_of(const Groups& groups, std::span<const Giant> giants,
                            const KeyReader* key) {
  if (giants.empty() && groups.has_keys()) return groups.ids;
  const Values<uint32_t> buckets(groups.rows);
  for_each_block(groups.rows, [&](size_t first, size_t end) {
    for (size_t row = first; row < end; ++row) buckets[row] = groups.of(row);
    for (size_t g = 0; g < giants.size(); ++g) {
      const uint32_t base = groups.count() + g * Giant::kBuckets;
      for (size_t row = first; row < end; ++row) {
        const uint32_t own = base + giants[g].bucket(key->item(row, 0));
        buckets[row] ^= (buckets[row] ^ own) & -uint32_t{buckets[row] == giants[g].group};
      }
    }
  });
  return buckets;
}

// Calls `work` for runs of the buckets that start at `starts`, with about as many rows in each.
void for_each_run(std::span<const uint32_t> starts,
                  const std::function<void(size_t, size_t)>& work) {
  constexpr size_t kRunRows = 8 * kBlockRows;
  const auto buckets = starts.first(starts.size() - 1);
  const auto bound = [&](size_t task) {
    return std::ranges::lower_bound(buckets, task * kRunRows) - buckets.begin();
  };
  for_each_task(starts.back() / kRunRows + 1,
                [&](size_t task) { work(bound(task), bound(task + 1)); });
}

}  // namespace

Array Ordering::rows() const {
  const Values<uint32_t> numbers(items.size());
  for_each_block(items.size(), [&](size_t first, size_t end) {
    for (size_t i = first; i < end; ++i) numbers[i] = items[i].row;
  });
  return row_number_array(numbers);
}

void Ordering::for_each_group(const std::function<void(size_t, size_t)>& work) const {
  for_each_run(starts, work);
}

// A counting sort into buckets, then a sort of each bucket.
Ordering order_rows(const Groups& groups, std::span<const SortKey> keys, bool mark_ties) {
  const std::vector<KeyReader> readers(keys.begin(), keys.end());
  const KeyReader* const key = readers.empty() ? nullptr : readers.data();
  const std::vector<Giant> giants =
      key != nullptr ? find_giants(groups, *key) : std::vector<Giant>();
  const Values<uint32_t> buckets = buckets_of(groups, giants, key);
  const size_t bucket_count = groups.count() + giants.size() * Giant::kBuckets;
  const Stretches stretches(groups.rows, bucket_count / 2);
  std::vector<Values<uint32_t>> places(stretches.count);
  for_each_task(stretches.count, [&](size_t s) {
    uint32_t* const counts = (places[s] = Values<uint32_t>(bucket_count)).data();
    std::fill_n(counts, bucket_count, 0);
    for (size_t row = stretches.first(s), end = stretches.first(s + 1); row < end; ++row) {
      ++counts[buckets[row]];
    }
  });

  Ordering ordering{Values<Item>(groups.rows),
                    std::vector<uint32_t>(groups.count() + 1, groups.rows),
                    std::vector<uint8_t>(mark_ties ? groups.rows : 0)};
  std::vector<uint32_t> bucket_starts;
  bucket_starts.reserve(bucket_count + 1);
  uint32_t next = 0;
  const auto place = [&](size_t bucket) {
    bucket_starts.push_back(next);
    for (const Values<uint32_t>& counts : places) next += std::exchange(counts[bucket], next);
  };
  for (size_t group = 0, g = 0; group < groups.count(); ++group) {
    ordering.starts[group] = next;
    place(group);
    if (g == giants.size() || giants[g].group != group) continue;
    for (size_t b = 0; b < Giant::kBuckets; ++b) place(groups.count() + g * Giant::kBuckets + b);
    ++g;
  }
  bucket_starts.push_back(next);

  for_each_task(stretches.count, [&](size_t s) {
    constexpr size_t kAhead = 16;
    uint32_t* const free = places[s].data();
    Item* const items = ordering.items.data();
    for (size_t row = stretches.first(s), end = stretches.first(s + 1); row < end; ++row) {
      if (row + 2 * kAhead < end) {
        __builtin_prefetch(free + buckets[row + 2 * kAhead], 1);
        __builtin_prefetch(items + free[buckets[row + kAhead]], 1);
      }
      items[free[buckets[row]]++] =
          key != nullptr ? key->item(row, 0) : Item{static_cast<uint32_t>(row), 0, 0};
    }
  });
  if (key == nullptr) return ordering;
  for_each_run(bucket_starts, [&](size_t first, size_t end) {
    BucketSorter sorter(readers, ordering);
    for (size_t b = first; b < end; ++b) {
      if (bucket_starts[b + 1] - bucket_starts[b] > 1) {
        sorter.sort(bucket_starts[b], bucket_starts[b + 1]);
      }
    }
  });
  return ordering;
}

}  // namespace tidemill::expr
