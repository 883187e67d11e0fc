#pragma once

#include <string>
#include <vector>

#include "io/find_files.h"

namespace tidemill::io {

// The files that hold one table.
struct TableFiles {
  // A file, a folder or a glob. Schema files are no part of it.
  explicit TableFiles(const std::string& pattern);

  // The folders such as day=2026-03-01 on the way from the pattern to a file, with their slashes.
  std::string partition(const InputFile& file) const;
  // Those of `columns` that no such folder gives.
  std::vector<std::string> stored(std::vector<std::string> columns) const;
  // For each file, text that changes whenever it does.
  std::vector<std::string> stamps() const;

  std::string name;
  std::vector<InputFile> files;
};

// Of its bytes.
std::string file_checksum(const Location& file);

}  // namespace tidemill::io
