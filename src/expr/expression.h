#pragma once

#include <arrow/scalar.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "expr/types.h"

namespace tidemill::expr {

using Json = nlohmann::json;
struct Function;

constexpr int kMaxDepth = 200;

// A typed tree: a column, a constant, or a function of other expressions. docs/formats.md has its
// JSON.
struct Expression {
  // How many different values it has.
  enum class Level : uint8_t { kConstant, kGroup, kRow };

  // Checks the types, and adds the casts that they call for.
  static Expression from_json(const Json& json, const arrow::Schema& schema);
  Json to_json() const;

  // Wraps it in a cast, unless it has that type.
  void convert_to(const Type& target);

  Kind kind() const { return kind_of(type); }
  // Fails unless the options have it, with that type.
  template <class T>
  T option(const char* name) const;
  bool has_option(const char* name) const { return options.contains(name); }

  // One of these three is set.
  const Function* function = nullptr;
  std::shared_ptr<arrow::Scalar> constant;
  std::string column;

  std::vector<Expression> args;
  Json options = Json::object();
  Type type;
  Level level = Level::kRow;
};

}  // namespace tidemill::expr
