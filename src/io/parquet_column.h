#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace parquet::arrow {
class FileReader;
struct SchemaField;
}  // namespace parquet::arrow

namespace tidemill::io {

// Reads the next `rows` rows of one column of one row group. Not thread-safe.
using ParquetColumn = std::function<std::shared_ptr<arrow::Array>(int64_t rows)>;

// `field` counts the file's top-level fields. Every read but the last must be of the file's batch
// size.
ParquetColumn open_parquet_column(parquet::arrow::FileReader& file, int row_group, int field);

// Adds the numbers of the stored columns that make up `field`.
void add_leaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves);

// The file's schema as open_parquet_column() gives its columns.
std::shared_ptr<arrow::Schema> parquet_schema(parquet::arrow::FileReader& file);

}  // namespace tidemill::io
