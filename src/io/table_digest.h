#pragma once

#include <arrow/type_fwd.h>

#include <memory>
#include <string>
#include <vector>

namespace tidemill::io {

// A hash of a table's schema and values, however they are cut into batches and whatever lies under
// its nulls. Not thread-safe.
class TableDigest {
 public:
  explicit TableDigest(const arrow::Schema& schema);
  TableDigest(const TableDigest&) = delete;
  TableDigest& operator=(const TableDigest&) = delete;
  ~TableDigest();

  void add(const arrow::RecordBatch& rows);
  std::string text() const;

 private:
  class Column;

  std::string schema_;
  int64_t rows_ = 0;
  std::vector<Column> columns_;
};

}  // namespace tidemill::io
