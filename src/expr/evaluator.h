#pragma once

#include <map>
#include <optional>
#include <string>

#include "expr/expression.h"
#include "expr/kernels.h"
#include "expr/ordering.h"

namespace tidemill::expr {

// Evaluates the expressions of one verb. They share its groups, its orderings and their common
// aggregates. Row-wise functions run block by block, so only results take a whole column's memory.
// Not thread-safe, and uses every core itself.
class Evaluator {
 public:
  // Rows with equal values in the columns `keys` are a group.
  Evaluator(const arrow::Table& table, size_t rows, const std::vector<std::string>& keys);

  Expression read(const Json& json) const;
  // Later expressions may use it. The groups stay as they are.
  void set_column(const std::string& name, const Array& values);

  // A value for each row, or for each group. Floats that are null are also NaN.
  Array new_column(const Expression& expression);
  Array per_group(const Expression& expression);

  // The rest is for kernels. As new_column(), but it may be a column itself, with NaN for null.
  Array rows(const Expression& expression);
  // Values that compare as those do.
  Array sort_values(const Expression& expression);
  const Groups& groups();
  // Within each group by `key`, or else by row.
  const Ordering& ordering(const Expression* key = nullptr, bool descending = false,
                           bool mark_ties = false);

  // The groups in the order of their keys.
  Array sorted_groups();

 private:
  // The parts of an expression that need more than a block of rows, and their values.
  using Wholes = std::map<const Expression*, Array>;

  Array whole(const Expression& expression);
  void find_wholes(const Expression& expression, bool by_group, Wholes& wholes);
  Datum block(const Expression& expression, const Wholes& wholes, bool by_group, size_t first,
              size_t count) const;
  Array by_blocks(const Expression& expression, bool by_group);

  size_t rows_;
  std::map<std::string, Column> columns_;
  std::shared_ptr<arrow::Schema> schema_;
  std::vector<Key> keys_;
  std::optional<Groups> groups_;
  // By their expressions' JSON.
  std::map<std::string, Array> wholes_;
  std::map<std::string, Ordering> orderings_;
};

// The rows in the order of `keys`, as uint32.
Array sorted_rows(size_t rows, std::span<const SortKey> keys);

}  // namespace tidemill::expr
