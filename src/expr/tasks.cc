#include "expr/tasks.h"

#include <bit>

#include "base/parallel.h"

namespace tidemill::expr {

void for_each_task(size_t count, const std::function<void(size_t)>& task) {
  static const int cores = available_cores();
  if (count > 1 && cores > 1) {
    parallel_for(count, cores, task);
    return;
  }
  for (size_t index = 0; index < count; ++index) task(index);
}

void for_each_block(size_t rows, const std::function<void(size_t, size_t)>& work) {
  // Fewer would not pay for starting threads.
  constexpr size_t kTaskRows = 8 * kBlockRows;
  for_each_task((rows + kTaskRows - 1) / kTaskRows, [&](size_t task) {
    const size_t end = std::min((task + 1) * kTaskRows, rows);
    for (size_t first = task * kTaskRows; first < end; first += kBlockRows) {
      work(first, std::min(first + kBlockRows, end));
    }
  });
}

Stretches::Stretches(size_t row_count, size_t groups)
    : rows(row_count),
      count(std::bit_floor(std::clamp<size_t>(rows / std::max(4 * groups, 8 * kBlockRows), 1, 32))),
      length((rows / count / kBlockRows + 1) * kBlockRows) {}

}  // namespace tidemill::expr
