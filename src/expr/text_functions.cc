#include "base/error.h"
#include "expr/functions.h"

namespace tidemill::expr {
namespace {

namespace compute = arrow::compute;

// Also tries the options, so that a bad pattern fails before any row is read.
Type on_text(Expression& call) {
  for (Expression& arg : call.args) expect(call, arg, {Kind::kText});
  const Args empty(call.args.size(), std::make_shared<arrow::LargeStringScalar>(""));
  return call.function->by_row(call, empty).type();
}

Datum change_case(const Expression& expression, const Args& args) {
  return call("utf8_" + std::string(expression.function->name), args);
}

Datum length(const Expression& /*call*/, const Args& args) { return call("utf8_length", args); }

Datum trim_texts(const Expression& expression, const Args& args) {
  const compute::TrimOptions options(expression.option<std::string>("characters"));
  return call("utf8_" + std::string(expression.function->name), args, &options);
}

Datum match(const Expression& expression, const Args& args) {
  const compute::MatchSubstringOptions options(expression.option<std::string>("pattern"));
  const std::string_view name = expression.function->name;
  return call(name == "contains"  ? "match_substring"
              : name == "matches" ? "match_substring_regex"
                                  : std::string(name),
              args, &options);
}

Datum replace(const Expression& expression, const Args& args) {
  const compute::ReplaceSubstringOptions options(expression.option<std::string>("pattern"),
                                                 expression.option<std::string>("replacement"));
  if (options.pattern.empty()) fail("replace needs a pattern that is not empty");
  return call(
      expression.function->name == "replace" ? "replace_substring" : "replace_substring_regex",
      args, &options);
}

Datum slice(const Expression& expression, const Args& args) {
  const auto bound = [&](const char* name) {
    return std::clamp<int64_t>(expression.option<int64_t>(name), -INT32_MAX, INT32_MAX);
  };
  const compute::SliceOptions options(bound("start"),
                                      expression.has_option("stop") ? bound("stop") : INT32_MAX);
  return call("utf8_slice_codeunits", args, &options);
}

Datum concat(const Expression& /*call*/, const Args& args) {
  return call("binary_join_element_wise",
              {args[0], args[1], std::make_shared<arrow::LargeStringScalar>("")});
}

}  // namespace

std::vector<Function> text_functions() {
  return {{"lower", 1, 1, on_text, change_case}, {"upper", 1, 1, on_text, change_case},
          {"length", 1, 1, on_text, length},     {"trim", 1, 1, on_text, trim_texts},
          {"ltrim", 1, 1, on_text, trim_texts},  {"rtrim", 1, 1, on_text, trim_texts},
          {"starts_with", 1, 1, on_text, match}, {"ends_with", 1, 1, on_text, match},
          {"contains", 1, 1, on_text, match},    {"matches", 1, 1, on_text, match},
          {"replace", 1, 1, on_text, replace},   {"replace_matches", 1, 1, on_text, replace},
          {"slice", 1, 1, on_text, slice},       {"concat", 2, 2, on_text, concat}};
}

}  // namespace tidemill::expr
