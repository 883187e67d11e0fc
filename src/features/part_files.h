#pragma once

#include <memory>
#include <string>

#include "features/feature_set.h"
#include "io/table_writer.h"

namespace tidemill::features {

// New Parquet files in the folder of a Delta table. They are synced, but are no part of the table
// until its log names them. Not thread-safe.
class PartFiles {
 public:
  // The range of the column `time` is kept for each file.
  PartFiles(io::Location folder, std::string time)
      : folder_(std::move(folder)), time_(std::move(time)) {}

  void write(const std::shared_ptr<arrow::RecordBatch>& rows);
  // Each file's `path`, `size` and Delta's `stats`.
  Json finish();

 private:
  struct File {
    std::string name;
    std::unique_ptr<io::TableWriter> writer;
    int64_t rows = 0;
    int64_t bytes = 0;
    int64_t earliest = INT64_MAX;
    int64_t latest = INT64_MIN;
  };

  void close();

  io::Location folder_;
  std::string time_;
  File open_;
  std::vector<File> closed_;
};

}  // namespace tidemill::features
