#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "base/descriptor.h"

namespace tidemill {

// The first `bytes` of a file, read-only and resident. They outlive the descriptor, and the file's
// name.
std::shared_ptr<const std::byte> map_file(const Descriptor& file, size_t bytes);

// An empty file in the temporary folder. It has no name, so nothing is left however we end.
std::unique_ptr<Descriptor> nameless_file();

}  // namespace tidemill
