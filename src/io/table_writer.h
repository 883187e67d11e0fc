#pragma once

#include <arrow/type_fwd.h>

#include <functional>
#include <memory>

#include "io/location.h"

namespace tidemill::io {

// Writes rows to a file that appears only at commit(): Parquet if its name ends in .parquet, and
// otherwise CSV, which .tsv separates with tabs and .gz or .zst compresses.
class TableWriter {
 public:
  // `empty` gives the columns if no batch is ever written.
  static std::unique_ptr<TableWriter> open(const Location& location,
                                           std::shared_ptr<arrow::Schema> empty);

  virtual ~TableWriter() = default;
  // Does the costly part on any thread, and returns the part to run in order, one at a time.
  virtual std::function<void()> prepare(const std::shared_ptr<arrow::RecordBatch>& rows) = 0;
  virtual void commit() = 0;
};

}  // namespace tidemill::io
