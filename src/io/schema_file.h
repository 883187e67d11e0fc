#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/cell_type.h"

namespace tidemill::io {

// What SMV's NAME.schema says of the CSV beside it.
struct SchemaFile {
  std::vector<std::string> names;
  std::vector<CellType> types;
  std::optional<char> delimiter;
  std::optional<bool> header;
  std::optional<char> quote;
};

SchemaFile parse_schema_file(std::string_view text, std::string_view source);

}  // namespace tidemill::io
