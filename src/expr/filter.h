#pragma once

#include <vector>

#include "expr/arrays.h"

namespace tidemill::expr {

// The rows in which a boolean array is true.
class Filter {
 public:
  explicit Filter(const Array& mask);

  // As uint32, or as int64.
  Array rows() const;
  Array positions() const;
  Column apply(const Column& values) const;

 private:
  // Calls `visit(row, its place in the result)` for the rows from `first`, which starts a block.
  template <class Visit>
  void for_each_kept(size_t first, size_t end, Visit visit) const;
  template <class Number>
  Array numbers() const;

  size_t size_;
  Values<uint64_t> bits_;
  // In the result, of each block.
  std::vector<size_t> starts_;
};

}  // namespace tidemill::expr
