#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/read_options.h"

namespace tidemill::io {

struct CsvLayout {
  char delimiter = ',';
  std::vector<std::string> columns;
  // Where the rows start, after any title and the header.
  size_t data_offset = 0;
};

// Works out the layout from the start of a file. Unless `head` is the whole file, its last line is
// taken to be cut short. Finds no columns if `head` has no complete row.
CsvLayout find_csv_layout(std::string_view head, bool whole_file, const ReadOptions& options,
                          std::string_view source);

// The value of a cell that starts with a quote.
std::string unquote(std::string_view cell);

// Whether a cell, as tokenize() gives it, holds nothing but white space.
bool is_blank(std::string_view cell);

}  // namespace tidemill::io
