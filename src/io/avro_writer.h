#pragma once

#include "io/table_writer.h"

namespace tidemill::io {

// An Avro container, with a deflated block for each batch. Every field may be null. Fails at once
// for a name or a type that Avro lacks.
std::unique_ptr<TableWriter> open_avro(const Location& location,
                                       std::shared_ptr<arrow::Schema> schema);

}  // namespace tidemill::io
