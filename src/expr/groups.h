#pragma once

#include <span>
#include <vector>

#include "expr/arrays.h"

namespace tidemill::expr {

// Rows numbered by their keys, from 0 and in the order in which the keys first appear. Null is a
// key like any other.
struct Groups {
  // Without keys there is one group, even of no rows.
  explicit Groups(size_t row_count = 0)
      : rows(row_count), firsts{row_count > 0 ? 0 : kNoRow}, has_null{0} {}

  size_t count() const { return firsts.size(); }
  bool has_keys() const { return ids.buffer() != nullptr; }
  uint32_t of(size_t row) const { return has_keys() ? ids[row] : 0; }
  // The same groups, for some of the rows. Its `firsts` mean nothing.
  Groups part(size_t first, size_t count) const;

  size_t rows;
  Values<uint32_t> ids;
  std::vector<uint32_t> firsts;
  std::vector<uint8_t> has_null;
};

// The values of one key: a column, or for a join the columns of both tables, end to end.
using Key = std::vector<Column>;

Groups group_rows(size_t rows, std::span<const Key> keys);
// Splits each group by one more key.
Groups regroup(const Groups& groups, const Key& key);

// What the columns are compared in. Fails if they cannot be.
Type key_type(const Key& key);

}  // namespace tidemill::expr
