#pragma once

#include <memory>
#include <string>

#include "io/source.h"
#include "io/text_blocks.h"

namespace tidemill::io {

// JSON lines: an object on each line that is not blank.
std::unique_ptr<Source> open_json_lines(TextBlocks blocks, const std::string& name,
                                        const ReadOptions& options);

}  // namespace tidemill::io
