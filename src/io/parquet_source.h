#pragma once

#include <memory>

#include "io/location.h"
#include "io/parquet_column.h"
#include "io/source.h"

namespace tidemill::io {

std::unique_ptr<parquet::arrow::FileReader> open_parquet_file(const Location& file);

// Streams a Parquet file in row order, holding only a few pages of each column at a time.
std::unique_ptr<Source> open_parquet(const Location& file, const ReadOptions& options);

}  // namespace tidemill::io
