#include "expr/functions.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"

namespace tidemill::expr {
namespace {

Type plain_type(Kind kind) {
  constexpr std::array kNames = {"null", "bool", "int",       "float",
                                 "text", "date", "timestamp", "duration"};
  return type_named(kNames.at(static_cast<size_t>(kind)));
}

// "text (column 'name')"
std::string describe(const Expression& arg) {
  const std::string type =
      arg.kind() == Kind::kOther ? arg.type->ToString() : std::string(type_name(arg.type));
  if (arg.constant) return fmt::format("{} ({})", type, printable(arg.constant->ToString()));
  return arg.function != nullptr ? type : fmt::format("{} (column {})", type, quote(arg.column));
}

}  // namespace

const std::map<std::string_view, Function>& all_functions() {
  static const auto all = [] {
    std::map<std::string_view, Function> by_name;
    for (const auto& list : {number_functions, logic_functions, text_functions, time_functions,
                             aggregate_functions, order_functions, window_functions}) {
      for (const Function& function : list()) by_name.emplace(function.name, function);
    }
    return by_name;
  }();
  return all;
}

const Function& function_named(std::string_view name) {
  const auto found = all_functions().find(name);
  if (found == all_functions().end()) fail("there is no function {}", quote(name));
  return found->second;
}

Type expect(const Expression& call, Expression& arg, std::initializer_list<Kind> kinds) {
  if (arg.kind() == Kind::kNull) arg.convert_to(plain_type(*kinds.begin()));
  if (std::ranges::count(kinds, arg.kind()) > 0) return arg.type;
  std::vector<std::string_view> names;
  for (const Kind kind : kinds) names.push_back(type_name(plain_type(kind)));
  fail("{} takes {}, and not {}", call.function->name, fmt::join(names, " or "), describe(arg));
}

Type expect_number(const Expression& call, Expression& arg) {
  if (arg.kind() == Kind::kBool) arg.convert_to(arrow::int64());
  return expect(call, arg, {Kind::kInt, Kind::kFloat});
}

Type expect_ordered(const Expression& call, Expression& arg) {
  return expect(call, arg,
                {Kind::kInt, Kind::kFloat, Kind::kBool, Kind::kText, Kind::kDate, Kind::kTimestamp,
                 Kind::kDuration});
}

Type unify(const Expression& call, const std::vector<Expression*>& args) {
  const auto timed = std::ranges::find_if(args, [](const Expression* arg) {
    return arg->kind() == Kind::kDate || arg->kind() == Kind::kTimestamp;
  });
  Type type = arrow::null();
  const Expression* decided = nullptr;
  for (Expression* const arg : args) {
    if (timed != args.end() && arg->constant && arg->kind() == Kind::kText) {
      arg->convert_to(type_named(type_name((*timed)->type)));
    }
    const Type both = common_type(type, arg->type);
    if (!both) {
      fail("{} cannot mix {} with {}", call.function->name, describe(*decided), describe(*arg));
    }
    if (!both->Equals(type)) decided = arg;
    type = both;
  }
  for (Expression* const arg : args) arg->convert_to(type);
  return type;
}

Type unify(Expression& call) {
  std::vector<Expression*> args;
  args.reserve(call.args.size());
  for (Expression& arg : call.args) args.push_back(&arg);
  return unify(call, args);
}

}  // namespace tidemill::expr
