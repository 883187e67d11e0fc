#pragma once

#include <arrow/type_fwd.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "io/find_files.h"
#include "io/schema_file.h"
#include "io/source.h"

// One file of a table whose columns keep their types, where training reads all as text.
namespace tidemill::io {

using Rows = std::shared_ptr<arrow::RecordBatch>;
// Gives null at the end.
using NextRows = std::function<Rows()>;

class TableFormat {
 public:
  virtual ~TableFormat() = default;
  // Learns the columns of each file, before any is opened.
  virtual void survey(const InputFile& file) = 0;
  virtual std::shared_ptr<arrow::Schema> settle() = 0;
  // Its rows may lack columns, or have them in another order or a narrower type. It must not
  // outlive the format.
  virtual NextRows open(const InputFile& file) const = 0;
};

// These read only `columns`, or all if there are none.
std::unique_ptr<TableFormat> csv_format(SchemaFile schema, std::vector<std::string> columns);
std::unique_ptr<TableFormat> json_format();
std::unique_ptr<TableFormat> parquet_format(std::vector<std::string> columns);

// Decodes some megabytes of `source` on every core. `prepare` returns a step that runs in order.
// Returns false at the end.
bool decode_some(Source& source, const std::function<std::function<void()>(const Batch&)>& prepare);

// The converted batches of `source`, joined into larger ones.
NextRows joined_rows(std::shared_ptr<Source> source, std::function<Rows(const Batch&)> convert);

// With the columns of both, in types that hold the values of both.
std::shared_ptr<arrow::Schema> widened(const std::shared_ptr<arrow::Schema>& before,
                                       const std::shared_ptr<arrow::Schema>& next,
                                       const std::string& source);

}  // namespace tidemill::io
