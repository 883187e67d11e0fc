#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace tidemill {

// Borrowed threads for jobs of a few microseconds. PyTorch's threads spin between its operators, so
// kernels that run between them use those threads, and do not compete with them.
class Team {
 public:
  // The signature of torch_parallel_for(), from PyTorch's stable C interface.
  using Range = void (*)(int64_t begin, int64_t end, void* context);
  using ParallelFor = int32_t (*)(int64_t begin, int64_t end, int64_t grain, Range, void* context);

  // Without `parallel_for`, the caller works alone.
  explicit Team(ParallelFor parallel_for = nullptr) : parallel_for_(parallel_for) {}

  // Runs `task` for each index below `count`, and rethrows the first failure.
  void for_each(size_t count, const std::function<void(size_t)>& task) const;

 private:
  ParallelFor parallel_for_;
};

}  // namespace tidemill
