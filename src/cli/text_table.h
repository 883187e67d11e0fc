#pragma once

#include <string>
#include <vector>

#include "model/model_json.h"

namespace tidemill::cli {

using Rows = std::vector<std::vector<std::string>>;

// The first column is aligned left and the others right.
std::string table(const Rows& rows);

// Cells, from a report's values.
std::string count(const model::Json& value);
std::string name(const model::Json& value);

}  // namespace tidemill::cli
