#pragma once

#include <functional>
#include <span>
#include <vector>

#include "expr/groups.h"

namespace tidemill::expr {

struct SortKey {
  // Of a working type.
  Array values;
  bool descending = false;
};

// A row and 96 bits of its key, which compare as one 128-bit number.
struct alignas(16) Item {
  uint32_t row;
  uint32_t low;
  uint64_t high;

  bool is_null() const { return low == UINT32_MAX; }
  // Where the rows were ordered by one ascending key of integers or times.
  int64_t integer() const { return static_cast<int64_t>(high ^ uint64_t{1} << 63); }
};

// Rows by group, then by keys with nulls last, then in their own order.
struct Ordering {
  Values<Item> items;
  // Of each group, and at last the number of rows.
  std::vector<uint32_t> starts;
  // If asked for: whether each item's keys equal those of the one before it in its group.
  std::vector<uint8_t> tied;

  std::span<const Item> of(size_t group) const {
    return {items.data() + starts[group], items.data() + starts[group + 1]};
  }
  // The items' rows, as uint32.
  Array rows() const;
  // Calls `work` for runs of groups, on every core.
  void for_each_group(const std::function<void(size_t first, size_t end)>& work) const;
};

Ordering order_rows(const Groups& groups, std::span<const SortKey> keys, bool mark_ties = false);

}  // namespace tidemill::expr
