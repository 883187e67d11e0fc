#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <string_view>

namespace tidemill::expr {

using Type = std::shared_ptr<arrow::DataType>;
using Array = std::shared_ptr<arrow::Array>;
using Column = std::shared_ptr<arrow::ChunkedArray>;

// kOther can only be passed along.
enum class Kind : uint8_t {
  kNull,
  kBool,
  kInt,
  kFloat,
  kText,
  kDate,
  kTimestamp,
  kDuration,
  kOther
};

// What a column is computed in: int64 for any integer, float64, large_utf8, and so on.
Type working_type(const Type& type);
// Whether its values are 8 bytes each.
bool in_words(const Type& type);
// These take working types.
Kind kind_of(const Type& type);
// "int", "text", ... A timestamp with a time zone is "zoned_timestamp".
std::string_view type_name(const Type& type);
Type type_named(std::string_view name);
// One that holds the values of both, or null.
Type common_type(const Type& a, const Type& b);

}  // namespace tidemill::expr
