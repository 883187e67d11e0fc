#include <arrow/type.h>

#include "base/error.h"
#include "expr/functions.h"

namespace tidemill::expr {
namespace {

bool is_time(const Expression& arg) {
  return arg.kind() == Kind::kDate || arg.kind() == Kind::kTimestamp;
}

Type numbers(Expression& call) {
  for (Expression& arg : call.args) expect_number(call, arg);
  return unify(call);
}

Type floats(Expression& call) {
  numbers(call);
  for (Expression& arg : call.args) arg.convert_to(arrow::float64());
  return arrow::float64();
}

Type signed_value(Expression& call) {
  return call.args[0].kind() == Kind::kDuration ? call.args[0].type : numbers(call);
}

arrow::TimeUnit::type unit_of(const Type& type) {
  if (kind_of(type) == Kind::kDate) return arrow::TimeUnit::MICRO;
  return kind_of(type) == Kind::kDuration ? static_cast<const arrow::DurationType&>(*type).unit()
                                          : static_cast<const arrow::TimestampType&>(*type).unit();
}

Type shifted_time(Expression& time, Expression& duration) {
  const auto unit = std::max(unit_of(time.type), unit_of(duration.type));
  const bool is_date = time.kind() == Kind::kDate;
  time.convert_to(arrow::timestamp(
      unit, is_date ? "" : static_cast<const arrow::TimestampType&>(*time.type).timezone()));
  duration.convert_to(arrow::duration(unit));
  return time.type;
}

Type check_add(Expression& call) {
  Expression& a = call.args[0];
  Expression& b = call.args[1];
  if (a.kind() == Kind::kDuration && is_time(b)) std::swap(a, b);
  if (is_time(a) && b.kind() == Kind::kDuration) return shifted_time(a, b);
  if (a.kind() == Kind::kText || b.kind() == Kind::kText) {
    unify(call);
    call.function = &function_named("concat");
    return call.function->check(call);
  }
  return a.kind() == Kind::kDuration ? unify(call) : numbers(call);
}

Type check_subtract(Expression& call) {
  Expression& a = call.args[0];
  Expression& b = call.args[1];
  if (is_time(a) && b.kind() == Kind::kDuration) return shifted_time(a, b);
  if (!is_time(a) && !is_time(b)) return a.kind() == Kind::kDuration ? unify(call) : numbers(call);
  if (kind_of(unify(call)) == Kind::kDate) {
    for (Expression& arg : call.args) arg.convert_to(type_named("timestamp"));
  }
  return arrow::duration(unit_of(a.type));
}

// Integers are checked for overflow. For floats, the checked kernels are only slower.
Datum arithmetic(const Expression& call, const Args& args) {
  const std::string name(call.function->name);
  if (call.kind() == Kind::kFloat) return expr::call(name, args);
  // Arrow's kernels for times would also check what lies under a null, which for pandas is huge.
  Args integers;
  for (const Datum& arg : args) integers.push_back(convert(arg, arrow::int64()));
  return convert(expr::call(name + "_checked", integers), call.type);
}

Datum unchecked(const Expression& call, const Args& args) {
  return expr::call(std::string(call.function->name), args);
}

Datum divide(const Expression& /*call*/, const Args& args) {
  return call("divide", {args[0], zero_to_null(args[1])});
}

Datum floor_divide(const Expression& expression, const Args& args) {
  if (expression.kind() == Kind::kFloat) return call("floor", {divide(expression, args)});
  const Datum zero(int64_t{0});
  const Datum truncated = call("divide_checked", {args[0], zero_to_null(args[1])});
  const Datum rest = call("subtract", {args[0], call("multiply", {truncated, args[1]})});
  const Datum too_high = call("and", {call("not_equal", {rest, zero}),
                                      call("less", {call("bit_wise_xor", {rest, args[1]}), zero})});
  return call("subtract", {truncated, convert(too_high, arrow::int64())});
}

Datum modulo(const Expression& expression, const Args& args) {
  return call("subtract", {args[0], call("multiply", {floor_divide(expression, args), args[1]})});
}

Datum null_unless(const Datum& condition, const Datum& values) {
  return call("if_else", {condition, values, arrow::MakeNullScalar(values.type())});
}

Datum power(const Expression& /*call*/, const Args& args) {
  const Datum zero(0.0);
  return null_unless(
      call("or", {call("not_equal", {args[0], zero}), call("greater_equal", {args[1], zero})}),
      call("power", args));
}

// Below their domain the kernels give NaN, and at its edge an infinity.
Datum logarithm(const Expression& expression, const Args& args) {
  const bool plus_one = expression.function->name == "log1p";
  return null_unless(call("greater", {args[0], Datum(plus_one ? -1.0 : 0.0)}),
                     call(plus_one ? "log1p" : "ln", args));
}

Type check_round(Expression& call) {
  if (std::abs(call.option<double>("digits")) > 15) fail("round takes from -15 to 15 digits");
  return numbers(call);
}

Datum round(const Expression& expression, const Args& args) {
  const arrow::compute::RoundOptions options(expression.option<int64_t>("digits"),
                                             arrow::compute::RoundMode::HALF_TO_EVEN);
  return call("round", args, &options);
}

}  // namespace

std::vector<Function> number_functions() {
  return {{"add", 2, 2, check_add, arithmetic},
          {"subtract", 2, 2, check_subtract, arithmetic},
          {"multiply", 2, 2, numbers, arithmetic},
          {"negate", 1, 1, signed_value, arithmetic},
          {"abs", 1, 1, signed_value, arithmetic},
          {"divide", 2, 2, floats, divide},
          {"floor_divide", 2, 2, numbers, floor_divide},
          {"modulo", 2, 2, numbers, modulo},
          {"power", 2, 2, floats, power},
          {"round", 1, 1, check_round, round},
          {"floor", 1, 1, floats, unchecked},
          {"ceil", 1, 1, floats, unchecked},
          {"log", 1, 1, floats, logarithm},
          {"log1p", 1, 1, floats, logarithm},
          {"exp", 1, 1, floats, unchecked},
          {"sqrt", 1, 1, floats, unchecked}};
}

}  // namespace tidemill::expr
