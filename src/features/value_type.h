#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tidemill::features {

struct ValueType {
  // Only the columns of a row's times are kTime.
  enum class Item : uint8_t { kBytes, kString, kInt32, kInt64, kDouble, kFloat, kBool, kTime };

  Item item = Item::kString;
  bool is_list = false;

  // "int64", or "list<int64>". Feast's "INT64_LIST" and Arrow's "float64" are taken too.
  static ValueType named(std::string_view name);
  std::string name() const;
  std::shared_ptr<arrow::DataType> arrow() const;
  bool is_real() const { return !is_list && (item == Item::kDouble || item == Item::kFloat); }

  bool operator==(const ValueType&) const = default;
};

// In microseconds and UTC.
constexpr ValueType kTime = {ValueType::Item::kTime};

struct Field {
  std::string name;
  ValueType type;
  // A row without it is not valid.
  bool required = false;

  bool operator==(const Field&) const = default;
};

std::shared_ptr<arrow::Schema> schema_of(const std::vector<Field>& fields);

}  // namespace tidemill::features
