#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "io/batch.h"
#include "io/read_options.h"

namespace tidemill::io {

// Makes batches from a typed table: names its columns, opens its structs into "outer.inner"
// columns, as JSON has them, and drops what is not wanted. Thread-safe.
class TableColumns {
 public:
  TableColumns(const arrow::Schema& schema, const std::string& name, const ReadOptions& options);

  // The table's own columns that hold something wanted.
  const std::vector<int>& needed() const { return needed_; }
  // How many rows a batch should have to stay in a core's cache, if the lists of `rows` rows have
  // `items` in all.
  int64_t rows_per_batch(int64_t items, int64_t rows) const;
  // `arrays` has one array for each of needed(). `first_row` counts from 0.
  Batch make_batch(const arrow::ArrayVector& arrays, int64_t first_row, int64_t rows) const;

 private:
  struct Leaf {
    size_t array = 0;
    std::vector<int> struct_path;
  };

  void add(const std::shared_ptr<arrow::Field>& field, const Leaf& leaf, const ReadOptions& options,
           arrow::FieldVector& wanted);

  std::shared_ptr<Origin> origin_;
  std::vector<int> needed_;
  std::vector<Leaf> leaves_;
  std::shared_ptr<arrow::Schema> schema_;
};

}  // namespace tidemill::io
