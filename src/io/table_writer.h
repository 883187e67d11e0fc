#pragma once

#include <arrow/type_fwd.h>

#include <functional>
#include <memory>
#include <optional>

#include "io/location.h"

namespace tidemill::io {

struct WriteOptions {
  // kArrow is Arrow's stream format.
  enum class Format : uint8_t { kCsv, kJsonLines, kParquet, kArrow };
  Format format = Format::kCsv;
  // Else a tab for a .tsv file, and a comma for others.
  std::optional<char> delimiter;
  bool header = true;
  // The rows are a table, and not scores: CSV tells empty text from null, and Parquet keeps
  // Arrow's types and is encoded on every core.
  bool is_table = false;
};

// Writes rows to a file that appears only at commit(). Text is compressed if its name ends in .gz
// or .zst.
class TableWriter {
 public:
  // Parquet if its name ends in .parquet, and otherwise CSV. `empty` gives the columns if no batch
  // is ever written.
  static std::unique_ptr<TableWriter> open(const Location& location,
                                           std::shared_ptr<arrow::Schema> empty);
  static std::unique_ptr<TableWriter> open_as(const Location& location,
                                              std::shared_ptr<arrow::Schema> empty,
                                              const WriteOptions& options);

  virtual ~TableWriter() = default;
  // Does the costly part on any thread, and returns the part to run in order, one at a time.
  virtual std::function<void()> prepare(const std::shared_ptr<arrow::RecordBatch>& rows) = 0;
  virtual void commit() = 0;
};

// Writes and commits all of the rows, and returns how many. It first removes what killed writers of
// this local file have left.
int64_t write_table(arrow::RecordBatchReader& rows, const Location& location,
                    const WriteOptions& options,
                    const std::function<void(const arrow::RecordBatch&)>& each);

}  // namespace tidemill::io
