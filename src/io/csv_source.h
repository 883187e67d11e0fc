#pragma once

#include <memory>
#include <string>

#include "io/source.h"
#include "io/text_blocks.h"

namespace tidemill::io {

// Delimited text as columns of text: nothing is inferred, so 007 stays 007. Null if it is empty.
std::unique_ptr<Source> open_csv(TextBlocks blocks, const std::string& name,
                                 const ReadOptions& options);

}  // namespace tidemill::io
