#include "expr/expression.h"

#include <arrow/type.h>

#include "base/arrow_status.h"
#include "base/text.h"
#include "expr/functions.h"

namespace tidemill::expr {
namespace {

std::shared_ptr<arrow::Scalar> scalar_of(const Json& json) {
  const Json& value = json.at("value");
  Datum plain(std::make_shared<arrow::NullScalar>());
  if (value.is_boolean()) {
    plain = Datum(value.get<bool>());
  } else if (value.is_number_float()) {
    plain = Datum(value.get<double>());
  } else if (value.is_number()) {
    if (value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX) {
      fail("{} is past 64 bits", value.dump());
    }
    plain = Datum(value.get<int64_t>());
  } else if (!value.is_null()) {
    plain = std::make_shared<arrow::LargeStringScalar>(value.get<std::string>());
  }
  if (!json.contains("type")) return plain.scalar();
  const Type type = type_named(json["type"].get<std::string>());
  if (value.is_null()) return arrow::MakeNullScalar(type);
  if (kind_of(type) == Kind::kDate) plain = convert(plain, arrow::int32());
  return nan_to_null(convert(plain, type)).scalar();
}

Json value_of(const arrow::Scalar& scalar) {
  if (!scalar.is_valid) return nullptr;
  const Datum value(scalar.GetSharedPtr());
  switch (kind_of(scalar.type)) {
    case Kind::kBool:
      return value.scalar_as<arrow::BooleanScalar>().value;
    case Kind::kFloat: {
      const double number = value.scalar_as<arrow::DoubleScalar>().value;
      return std::isfinite(number) ? Json(number) : Json(number > 0 ? "inf" : "-inf");
    }
    case Kind::kText:
      return value.scalar_as<arrow::LargeStringScalar>().view();
    case Kind::kDate:
      return value.scalar_as<arrow::Date32Scalar>().value;
    default:
      return convert(convert(value, type_named(type_name(scalar.type))), arrow::int64())
          .scalar_as<arrow::Int64Scalar>()
          .value;
  }
}

Expression read(const Json& json, const arrow::Schema& schema, int depth) {
  if (depth > kMaxDepth) fail("the expression nests deeper than {} levels", kMaxDepth);
  if (json.contains("column")) {
    const std::string name = json["column"];
    const auto field = schema.GetFieldByName(name);
    if (!field) fail("there is no column {}, or more than one", quote(name));
    return {.column = name, .type = working_type(field->type())};
  }
  if (json.contains("value")) {
    const std::shared_ptr<arrow::Scalar> constant = scalar_of(json);
    return {.constant = constant, .type = constant->type, .level = Expression::Level::kConstant};
  }
  const Function& function = function_named(json.at("op").get<std::string>());
  Expression call{.function = &function,
                  .options = json.value("options", Json::object()),
                  .level = Expression::Level::kConstant};
  for (const Json& arg : json.at("args")) {
    call.level = std::max(call.level, call.args.emplace_back(read(arg, schema, depth + 1)).level);
  }
  if (call.args.size() < function.least_args || call.args.size() > function.most_args) {
    fail("{} cannot take {} arguments", function.name, call.args.size());
  }
  if (function.by_group != nullptr) call.level = Expression::Level::kGroup;
  if (function.along_rows != nullptr) call.level = Expression::Level::kRow;
  call.type = function.check(call);
  return call;
}

}  // namespace

Expression Expression::from_json(const Json& json, const arrow::Schema& schema) {
  try {
    return read(json, schema, 0);
  } catch (const Json::exception& error) {
    fail("that is not an expression: {}", error.what());
  }
}

Json Expression::to_json() const {
  Json json = {{"type", type_name(type)}};
  if (constant) {
    json["value"] = value_of(*constant);
  } else if (function == nullptr) {
    json["column"] = column;
  } else {
    json["op"] = function->name;
    json["options"] = options;
    json["args"] = Json::array();
    for (const Expression& arg : args) json["args"].push_back(arg.to_json());
  }
  return json;
}

void Expression::convert_to(const Type& target) {
  if (type->Equals(target)) return;
  if (constant) {
    constant =
        constant->is_valid ? convert(constant, target).scalar() : arrow::MakeNullScalar(target);
    type = target;
    return;
  }
  Expression cast{.function = &function_named("cast"),
                  .options = {{"to", type_name(target)}},
                  .type = target,
                  .level = level};
  cast.args.push_back(std::move(*this));
  *this = std::move(cast);
}

template <class T>
T Expression::option(const char* name) const {
  const auto found = options.find(name);
  const bool fits =
      found != options.end() && (std::is_same_v<T, bool>          ? found->is_boolean()
                                 : std::is_same_v<T, std::string> ? found->is_string()
                                 : std::is_same_v<T, double>      ? found->is_number()
                                                                  : found->is_number_integer());
  if (!fits) {
    fail("{} cannot have the {} {}", function->name, name,
         found == options.end() ? "left out" : printable(found->dump()));
  }
  return found->template get<T>();
}

template bool Expression::option(const char*) const;
template int64_t Expression::option(const char*) const;
template double Expression::option(const char*) const;
template std::string Expression::option(const char*) const;

}  // namespace tidemill::expr
