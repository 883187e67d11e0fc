#pragma once

#include <arrow/type_fwd.h>

#include <string>
#include <vector>

namespace tidemill::io {

// Lines of CSV. Cells are quoted only where they must be, and text that a spreadsheet would run as
// a formula gets an apostrophe in front. Arrow's writer does neither.
std::string format_csv_header(const std::vector<std::string>& names, char delimiter);
std::string format_csv_rows(const arrow::RecordBatch& rows, char delimiter, bool is_table = false);

}  // namespace tidemill::io
