#include <arrow/type.h>

#include "base/error.h"
#include "expr/functions.h"

namespace tidemill::expr {
namespace {

Type expect_timestamp(Expression& call) {
  if (call.args[0].kind() == Kind::kDate) call.args[0].convert_to(type_named("timestamp"));
  return expect(call, call.args[0], {Kind::kTimestamp});
}

Type check_part(Expression& call) {
  expect_timestamp(call);
  return arrow::int64();
}

Datum part(const Expression& expression, const Args& args) {
  return call(std::string(expression.function->name), args);
}

Type check_floor(Expression& call) {
  const auto seconds = call.option<int64_t>("seconds");
  if (seconds < 1 || seconds > INT32_MAX) fail("a time can be floored to 1 second or more");
  return expect_timestamp(call);
}

Datum floor_time(const Expression& expression, const Args& args) {
  const arrow::compute::RoundTemporalOptions options(expression.option<int64_t>("seconds"),
                                                     arrow::compute::CalendarUnit::SECOND);
  return call("floor_temporal", args, &options);
}

Type check_seconds(Expression& call) {
  expect(call, call.args[0], {Kind::kDuration});
  return arrow::float64();
}

Datum seconds(const Expression& /*call*/, const Args& args) {
  const auto unit = static_cast<const arrow::DurationType&>(*args[0].type()).unit();
  return call("divide", {convert(convert(args[0], arrow::int64()), arrow::float64()),
                         Datum(std::pow(1000.0, static_cast<int>(unit)))});
}

}  // namespace

std::vector<Function> time_functions() {
  std::vector<Function> all = {{"floor_time", 1, 1, check_floor, floor_time},
                               {"total_seconds", 1, 1, check_seconds, seconds}};
  for (const char* name : {"year", "quarter", "month", "day", "hour", "minute", "second",
                           "day_of_week", "day_of_year"}) {
    all.push_back({name, 1, 1, check_part, part});
  }
  return all;
}

}  // namespace tidemill::expr
