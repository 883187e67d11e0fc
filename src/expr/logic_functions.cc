#include <arrow/array/builder_base.h>
#include <arrow/array/util.h>

#include "base/arrow_status.h"
#include "expr/functions.h"

namespace tidemill::expr {
namespace {

Type check_comparison(Expression& call) {
  unify(call);
  for (Expression& arg : call.args) expect_ordered(call, arg);
  return arrow::boolean();
}

Type flags(Expression& call) {
  for (Expression& arg : call.args) expect(call, arg, {Kind::kBool});
  return arrow::boolean();
}

Datum same_name(const Expression& expression, const Args& args) {
  return call(std::string(expression.function->name), args);
}

// Null is unknown: false and null is false.
Datum kleene(const Expression& expression, const Args& args) {
  return call(std::string(expression.function->name) + "_kleene", args);
}

// Conditions and values in turn, and at last the value for no condition.
Type check_case(Expression& call) {
  if (call.args.size() % 2 == 0) fail("case takes an odd number of arguments");
  std::vector<Expression*> values = {&call.args.back()};
  for (size_t i = 0; i + 1 < call.args.size(); i += 2) {
    expect(call, call.args[i], {Kind::kBool});
    values.insert(values.end() - 1, &call.args[i + 1]);
  }
  return unify(call, values);
}

Datum choose(const Expression& /*call*/, const Args& args) {
  Datum result = args.back();
  for (size_t i = args.size() - 1; i > 0; i -= 2) {
    const Datum& condition = args[i - 2];
    const Datum certain = condition.null_count() == 0
                              ? condition
                              : call("and_kleene", {condition, call("is_valid", {condition})});
    result = if_else(certain, args[i - 1], result);
  }
  return result;
}

Type check_is_in(Expression& call) {
  check_comparison(call);
  for (const Expression& value : std::span(call.args).subspan(1)) {
    if (!value.constant) fail("isin takes a list of plain values");
  }
  return arrow::boolean();
}

// Arrow's set tells -0 from 0.
Datum is_in(const Expression& expression, const Args& args) {
  const bool is_float = expression.args[0].kind() == Kind::kFloat;
  const auto plain = [&](const Datum& values) {
    return is_float ? call("add", {values, Datum(0.0)}) : values;
  };
  const auto builder = unwrap(arrow::MakeBuilder(args[0].type()), "isin");
  for (const Datum& value : std::span(args).subspan(1)) {
    check(builder->AppendScalar(*value.scalar()), "isin");
  }
  const arrow::compute::SetLookupOptions options(plain(unwrap(builder->Finish(), "isin")),
                                                 arrow::compute::SetLookupOptions::EMIT_NULL);
  return call("is_in", {plain(args[0])}, &options);
}

Type check_cast(Expression& call) {
  const Type target = type_named(call.option<std::string>("to"));
  const Kind from = call.args[0].kind();
  const Kind to = kind_of(target);
  const auto is_time = [](Kind kind) { return kind == Kind::kDate || kind == Kind::kTimestamp; };
  const bool possible = from == to || from == Kind::kNull || from == Kind::kOther ||
                        (to == Kind::kText && from != Kind::kDuration) ||
                        (from == Kind::kText && to != Kind::kDuration && to != Kind::kBool) ||
                        std::max(from, to) <= Kind::kFloat || (is_time(from) && is_time(to));
  if (!possible || to == Kind::kNull) {
    fail("{} cannot be turned into {}", type_name(call.args[0].type), type_name(target));
  }
  return type_name(target) == type_name(call.args[0].type) ? call.args[0].type : target;
}

Datum cast(const Expression& expression, const Args& args) {
  const Kind from = expression.args[0].kind();
  const Kind to = expression.kind();
  if (from == Kind::kBool && to == Kind::kText) {
    const auto text = [](const char* word) {
      return Datum(std::make_shared<arrow::LargeStringScalar>(word));
    };
    return call("if_else", {args[0], text("True"), text("False")});
  }
  return convert(from == Kind::kFloat && to == Kind::kInt ? call("trunc", args) : args[0],
                 expression.type);
}

}  // namespace

std::vector<Function> logic_functions() {
  std::vector<Function> all = {
      {"and", 2, 2, flags, kleene},
      {"or", 2, 2, flags, kleene},
      {"xor", 2, 2, flags, same_name},
      {"invert", 1, 1, flags, same_name},
      {"is_null", 1, 1, [](Expression&) { return arrow::boolean(); }, same_name},
      {"coalesce", 1, SIZE_MAX, unify, same_name},
      {"case", 1, SIZE_MAX, check_case, choose},
      {"is_in", 1, SIZE_MAX, check_is_in, is_in},
      {"cast", 1, 1, check_cast, cast}};
  for (const char* name :
       {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}) {
    all.push_back({name, 2, 2, check_comparison, same_name});
  }
  return all;
}

}  // namespace tidemill::expr
