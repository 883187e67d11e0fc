#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace tidemill::io {

// Adds `value` as a JSON string.
void append_quoted(std::string& text, std::string_view value);

enum class JsonUse : uint8_t {
  // For the validator: NaN and Infinity stand bare, and bytes are {"base64": ...}.
  kMessage,
  // For any reader: those numbers are null, bytes are base64 text, and a float has a point.
  kFile
};

// Adds a table's value. Times become ISO text.
void append_json_value(std::string& text, const arrow::Array& values, int64_t row, JsonUse use);

// An object on a line for each row.
std::string format_json_rows(const arrow::RecordBatch& rows);

}  // namespace tidemill::io
