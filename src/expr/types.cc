#include "expr/types.h"

#include <arrow/type.h>
#include <arrow/type_traits.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"

namespace tidemill::expr {
namespace {

constexpr std::array<std::string_view, 9> kNames = {
    "null", "bool", "int", "float", "text", "date", "timestamp", "duration", "other"};
constexpr std::string_view kZoned = "zoned_timestamp";

const arrow::TimestampType& as_timestamp(const Type& type) {
  return static_cast<const arrow::TimestampType&>(*type);
}

}  // namespace

Type working_type(const Type& type) {
  const arrow::Type::type id = type->id();
  if (id == arrow::Type::DICTIONARY) {
    return working_type(static_cast<const arrow::DictionaryType&>(*type).value_type());
  }
  if (arrow::is_integer(id)) return arrow::int64();
  if (arrow::is_floating(id) || arrow::is_decimal(id)) return arrow::float64();
  if (arrow::is_string(id) || id == arrow::Type::STRING_VIEW) return arrow::large_utf8();
  return arrow::is_date(id) ? arrow::date32() : type;
}

bool in_words(const Type& type) {
  return arrow::is_primitive(type->id()) && type->byte_width() == 8;
}

Kind kind_of(const Type& type) {
  switch (type->id()) {
    case arrow::Type::NA:
      return Kind::kNull;
    case arrow::Type::BOOL:
      return Kind::kBool;
    case arrow::Type::INT64:
      return Kind::kInt;
    case arrow::Type::DOUBLE:
      return Kind::kFloat;
    case arrow::Type::LARGE_STRING:
      return Kind::kText;
    case arrow::Type::DATE32:
      return Kind::kDate;
    case arrow::Type::TIMESTAMP:
      return Kind::kTimestamp;
    case arrow::Type::DURATION:
      return Kind::kDuration;
    default:
      return Kind::kOther;
  }
}

std::string_view type_name(const Type& type) {
  const Kind kind = kind_of(type);
  const bool zoned = kind == Kind::kTimestamp && !as_timestamp(type).timezone().empty();
  return zoned ? kZoned : kNames.at(static_cast<size_t>(kind));
}

Type type_named(std::string_view name) {
  constexpr auto kMicro = arrow::TimeUnit::MICRO;
  static const std::array<Type, 9> kTypes = {arrow::null(),
                                             arrow::boolean(),
                                             arrow::int64(),
                                             arrow::float64(),
                                             arrow::large_utf8(),
                                             arrow::date32(),
                                             arrow::timestamp(kMicro),
                                             arrow::duration(kMicro),
                                             arrow::timestamp(kMicro, "UTC")};
  const auto* const found = std::ranges::find(kTypes, name, type_name);
  if (found == kTypes.end()) fail("there is no type {}", quote(name));
  return *found;
}

Type common_type(const Type& a, const Type& b) {
  const Kind first = kind_of(a);
  const Kind second = kind_of(b);
  if (first > second) return common_type(b, a);
  if (first == Kind::kNull || a->Equals(b)) return b;
  if (first >= Kind::kBool && second <= Kind::kFloat) return b;
  if (first == Kind::kDate && type_name(b) == "timestamp") return b;
  if (first == Kind::kTimestamp && type_name(a) == type_name(b)) {
    return arrow::timestamp(std::max(as_timestamp(a).unit(), as_timestamp(b).unit()),
                            as_timestamp(a).timezone());
  }
  if (first == Kind::kDuration && second == Kind::kDuration) {
    const auto unit = [](const Type& t) {
      return static_cast<const arrow::DurationType&>(*t).unit();
    };
    return unit(a) > unit(b) ? a : b;
  }
  return nullptr;
}

}  // namespace tidemill::expr
