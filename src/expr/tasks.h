#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>

namespace tidemill::expr {

// The rows that are worked on at a time. Their columns stay in a core's cache.
constexpr size_t kBlockRows = 16 << 10;

// On every core, unless there is only one task.
void for_each_task(size_t count, const std::function<void(size_t)>& task);

// Calls `work(first, end)` for blocks of rows, which start at multiples of kBlockRows.
void for_each_block(size_t rows, const std::function<void(size_t, size_t)>& work);

// Cuts rows into a few long stretches that each keep some state for every group. The cuts do not
// depend on the number of cores, so neither does the rounding of a sum.
struct Stretches {
  Stretches(size_t row_count, size_t groups);

  size_t first(size_t stretch) const { return std::min(stretch * length, rows); }

  size_t rows;
  size_t count;
  size_t length;
};

}  // namespace tidemill::expr
