#include <arrow/json/from_string.h>
#include <arrow/table.h>

#include "expr/evaluator.h"
#include "expr/functions.h"
#include "support/fuzzing.h"

namespace {

using tidemill::expr::Json;

std::shared_ptr<arrow::Table> make_table() {
  const std::vector<std::pair<tidemill::expr::Type, const char*>> columns = {
      {arrow::int64(), "[0, null, -9223372036854775808, 9223372036854775807]"},
      {arrow::float64(), "[NaN, -0.0, 1e308, null]"},
      {arrow::utf8(), R"(["a", null, "12", "a"])"},
      {arrow::boolean(), "[true, false, null, true]"},
      {arrow::date32(), "[0, null, -1, 20000]"},
      {arrow::timestamp(arrow::TimeUnit::NANO), "[null, 5, -5, 1700000000000000000]"}};
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  for (const auto& [type, text] : columns) {
    fields.push_back(arrow::field(std::string(1, 'a' + fields.size()), type));
    arrays.push_back(arrow::json::ArrayFromJSONString(type, text).ValueOrDie());
  }
  return arrow::Table::Make(arrow::schema(fields), arrays);
}

// Few inputs would be JSON with a function's name in it, so bytes also choose a tree.
Json tree_from(std::string_view& bytes, int depth) {
  static const Json values = Json::parse(
      R"([0, 1, -1, 2, 0.5, 1e308, 9223372036854775807, -9223372036854775808, true, false, null,
          "", "a", "(", "int", "text", "date", "timestamp", "right", "neither", "min", "dense"])");
  const auto next = [&](size_t choices) -> size_t {
    if (bytes.empty()) return 0;
    return static_cast<uint8_t>(std::exchange(bytes, bytes.substr(1)).front()) % choices;
  };
  const size_t kind = next(depth > 4 ? 2 : 5);
  if (kind == 0) return {{"column", std::string(1, 'a' + next(6))}};
  if (kind == 1) return {{"value", values[next(values.size())]}};
  const auto& all = tidemill::expr::all_functions();
  const auto& function = std::next(all.begin(), next(all.size()))->second;
  Json call = {{"op", function.name}, {"args", Json::array()}};
  for (const char* name :
       {"digits", "to", "characters", "pattern", "replacement", "start", "stop", "seconds", "index",
        "q", "by", "ties", "descending", "size", "min_periods", "closed", "duration"}) {
    call["options"][name] = values[next(values.size())];
  }
  const size_t count = std::min(function.least_args + next(3), function.most_args);
  for (size_t i = 0; i < count; ++i) call["args"].push_back(tree_from(bytes, depth + 1));
  return call;
}

}  // namespace

void tidemill::fuzz(const std::string& input) {
  static const std::shared_ptr<arrow::Table> table = make_table();
  std::string_view bytes = input;
  for (const Json& json : {Json::parse(input, nullptr, false), tree_from(bytes, 0)}) {
    may_refuse([&] {
      expr::Evaluator evaluator(*table, 4, {"c"});
      const expr::Expression expression = evaluator.read(json);
      const expr::Array values = evaluator.new_column(expression);
      require(values->ValidateFull().ok() && values->length() == 4);
      require(values->type()->Equals(expression.type));
    });
  }
}
