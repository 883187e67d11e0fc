#include "features/value_type.h"

#include <arrow/type.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"

namespace tidemill::features {
namespace {

// In the order of Item, each with its own name first.
constexpr std::array<std::string_view, 8> kNames = {"bytes binary large_binary",
                                                    "string str utf8 large_string",
                                                    "int32",
                                                    "int64 int",
                                                    "double float64",
                                                    "float float32",
                                                    "bool boolean",
                                                    "timestamp"};

}  // namespace

ValueType ValueType::named(std::string_view name) {
  const std::string whole = lower(trim(name));
  std::string_view item = whole;
  if (item.starts_with("list<") && item.ends_with('>')) item = item.substr(5, item.size() - 6);
  if (item.size() == whole.size() && item.ends_with("_list")) item.remove_suffix(5);
  for (size_t i = 0; i + 1 < kNames.size(); ++i) {
    if (std::ranges::count(split(kNames[i], ' '), item) > 0) {
      return {static_cast<Item>(i), item.size() < whole.size()};
    }
  }
  fail("{} is not bytes, string, int32, int64, double, float, bool, or list<> of one", quote(name));
}

std::string ValueType::name() const {
  const std::string own(split(kNames.at(static_cast<size_t>(item)), ' ').front());
  return is_list ? "list<" + own + ">" : own;
}

std::shared_ptr<arrow::DataType> ValueType::arrow() const {
  static const std::array<std::shared_ptr<arrow::DataType>, 8> kTypes = {
      arrow::large_binary(), arrow::large_utf8(),
      arrow::int32(),        arrow::int64(),
      arrow::float64(),      arrow::float32(),
      arrow::boolean(),      arrow::timestamp(arrow::TimeUnit::MICRO, "UTC")};
  const auto& own = kTypes.at(static_cast<size_t>(item));
  return is_list ? arrow::list(own) : own;
}

std::shared_ptr<arrow::Schema> schema_of(const std::vector<Field>& fields) {
  arrow::FieldVector columns;
  for (const Field& field : fields) columns.push_back(arrow::field(field.name, field.type.arrow()));
  return arrow::schema(std::move(columns));
}

}  // namespace tidemill::features
