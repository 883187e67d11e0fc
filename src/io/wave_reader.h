#pragma once

#include <arrow/type_fwd.h>

#include <functional>
#include <memory>

namespace tidemill::io {

// Makes its batches a wave at a time, on every core, and leaves out the empty ones.
std::shared_ptr<arrow::RecordBatchReader> read_in_waves(
    std::shared_ptr<arrow::Schema> schema, size_t pieces,
    std::function<std::shared_ptr<arrow::RecordBatch>(size_t)> make);

}  // namespace tidemill::io
