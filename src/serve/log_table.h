#pragma once

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>

#include <deque>

#include "serve/scored_rows.h"

namespace tidemill::serve {

// Gathers scored rows into the table of a log file. Not thread-safe.
class LogTable {
 public:
  explicit LogTable(std::vector<std::string> columns);

  const std::vector<std::string>& columns() const { return columns_; }
  void add(const ScoredRows& rows, int64_t unix_microseconds);
  std::shared_ptr<arrow::RecordBatch> finish();

 private:
  std::vector<std::string> columns_;
  // In the order of model::kLogColumns.
  arrow::StringBuilder ids_;
  arrow::Int32Builder positions_;
  arrow::TimestampBuilder times_;
  arrow::StringBuilder versions_;
  arrow::FloatBuilder scores_;
  arrow::Int32Builder ranks_;
  std::deque<arrow::StringBuilder> features_;
};

}  // namespace tidemill::serve
