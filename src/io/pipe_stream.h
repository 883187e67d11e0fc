#pragma once

#include <arrow/io/type_fwd.h>

#include <memory>

#include "io/location.h"

namespace tidemill::io {

// Reads a pipe, a device or standard input, none of which Arrow's file reader takes.
std::shared_ptr<arrow::io::InputStream> open_pipe(const Location& location);

}  // namespace tidemill::io
