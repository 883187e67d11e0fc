#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "features/cell.h"

namespace tidemill::features {

constexpr size_t kMaxMessageBytes = 16 << 20;
constexpr size_t kMaxMessageValues = 1'000'000;

// Calls `each` for the members of a JSON object. Throws Error if it is none.
void read_message(std::string_view text,
                  const std::function<void(std::string_view name, Cell& value)>& each);

// Adds a value that read_message() gave, as JSON again.
void append_json_value(std::string& text, const Cell& value);

}  // namespace tidemill::features
