#pragma once

#include <memory>
#include <string_view>

#include "features/retrieval.h"
#include "io/location.h"

// Where a retrieval's rows go.
namespace tidemill::features {

std::shared_ptr<arrow::RecordBatchReader> stream_rows(std::shared_ptr<const Retrieval> retrieval);

// Writes files whose names are in the order of the rows, and then _SUCCESS. The folder must be
// new or empty.
void write_rows(const Retrieval& retrieval, const io::Location& folder, std::string_view format,
                Progress& progress);

// Its steps, for one of several writers, whose prefixes keep their files apart and in order.
void check_destination(const io::Location& folder, std::string_view format);
void write_files(const Retrieval& retrieval, const io::Location& folder, std::string_view prefix,
                 std::string_view format, Progress& progress);

}  // namespace tidemill::features
