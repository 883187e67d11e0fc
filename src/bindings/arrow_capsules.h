#pragma once

#include <arrow/type_fwd.h>

#include <memory>

#include "bindings/bindings.h"

// Arrow's PyCapsule interface.
namespace tidemill::bindings {

std::shared_ptr<arrow::RecordBatchReader> import_rows(nb::handle table);
// From an array, or a stream of them.
std::shared_ptr<arrow::ChunkedArray> import_column(nb::handle column);
std::shared_ptr<arrow::Schema> import_schema(nb::handle schema);

nb::tuple export_rows(const arrow::RecordBatch& rows);
nb::tuple export_array(const arrow::Array& array);
nb::capsule export_stream(const std::shared_ptr<arrow::RecordBatchReader>& rows);
nb::capsule stream_of(const std::shared_ptr<arrow::RecordBatch>& rows);
nb::capsule export_column(const std::shared_ptr<arrow::ChunkedArray>& column);

}  // namespace tidemill::bindings
