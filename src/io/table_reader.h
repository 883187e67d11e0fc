#pragma once

#include "io/table_file.h"
#include "io/table_files.h"

namespace tidemill::io {

// Learns the types from all of the files, and then streams their rows. Folders such as
// day=2026-03-01 add columns. It gives only `columns`, if there are any.
std::shared_ptr<arrow::RecordBatchReader> read_table(TableFiles files,
                                                     std::unique_ptr<TableFormat> format,
                                                     const std::vector<std::string>& columns);

}  // namespace tidemill::io
