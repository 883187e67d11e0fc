#pragma once

#include <string>
#include <vector>

#include "io/location.h"

namespace tidemill::io {

// The file that marks a folder as a model, and so as no data.
constexpr const char* kModelManifest = "tidemill-model.json";

struct InputFile {
  Location location;
  Location::Info info;
  // Found in a folder or by a glob. Such a file may be empty, as Spark's parts often are.
  bool discovered = false;
  // The number of the pattern that gave it.
  size_t input = 0;
};

// Expands files, folders and globs (*, ?, [a-z], **), keeping the order of `patterns`. Names that
// start with "." or "_" are markers, not data, and are left out. Matching nothing is an error.
std::vector<InputFile> find_files(const std::vector<std::string>& patterns);

}  // namespace tidemill::io
