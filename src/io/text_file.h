#pragma once

#include <memory>
#include <optional>
#include <string>

#include "io/text_blocks.h"

namespace tidemill::io {

// A file's text, decompressed and past any byte order mark. Nothing if it is Parquet. Other formats
// are an error that names them.
std::optional<TextBlocks> open_text(const std::shared_ptr<arrow::io::BufferedInputStream>& stored,
                                    const std::string& name);

}  // namespace tidemill::io
