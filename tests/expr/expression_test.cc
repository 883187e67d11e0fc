#include <arrow/json/from_string.h>
#include <arrow/table.h>

#include "expr/evaluator.h"
#include "support/testing.h"

namespace tidemill::expr {
namespace {

Array array_from_json(const Type& type, const char* json) {
  return arrow::json::ArrayFromJSONString(type, json).ValueOrDie();
}

Evaluator grouped() {
  const auto schema = arrow::schema({{"g", arrow::utf8()}, {"x", arrow::int32()}});
  const arrow::ArrayVector columns = {array_from_json(arrow::utf8(), R"(["a", null, "a"])"),
                                      array_from_json(arrow::int32(), "[1, 2, 4]")};
  return {*arrow::Table::Make(schema, columns), 3, {"g"}};
}

TEST(Expression, RunsFromItsJsonAndAgainFromWhatItWrites) {
  Evaluator evaluator = grouped();
  const Expression centred = evaluator.read(Json::parse(R"({"op": "subtract", "args": [
      {"column": "x"}, {"op": "mean", "args": [{"column": "x"}]}]})"));
  const Expression again = evaluator.read(centred.to_json());
  EXPECT_EQ(again.to_json(), centred.to_json());
  EXPECT_TRUE(
      evaluator.new_column(again)->Equals(array_from_json(arrow::float64(), "[-1.5, 0, 1.5]")));
}

TEST(Expression, NamesWhatIsWrong) {
  const auto read = [](const std::string& text) { grouped().read(Json::parse(text)); };
  EXPECT_THAT([&] { read(R"({"column": "y"})"); }, fails_with("no column 'y'"));
  EXPECT_THAT([&] { read(R"({"op": "sum", "args": []})"); }, fails_with("0 arguments"));
  EXPECT_THAT([&] { read("[]"); }, fails_with("not an expression"));
  std::string deep = R"({"column": "x"})";
  for (int i = 0; i <= kMaxDepth; ++i) deep.insert(0, R"({"op": "abs", "args": [)").append("]}");
  EXPECT_THAT([&] { read(deep); }, fails_with("nests deeper"));
}

}  // namespace
}  // namespace tidemill::expr
