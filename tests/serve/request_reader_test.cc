#include "serve/request_reader.h"

#include <nlohmann/json.hpp>

#include "sparse/keyer.h"
#include "support/testing.h"

namespace tidemill::serve {
namespace {

using Json = nlohmann::ordered_json;

const Columns kColumns({"a", "b", "a name of more than twelve bytes"});

// Known fields and others, in any order.
Json any_row() {
  const std::vector<Json> values = {
      nullptr,
      "",
      "x",
      7,
      "exactly 12 b",
      "a value of more than twelve bytes",
      Json::array(),
      Json::array({"y", nullptr, 8}),
      Json::array({"eleven byte", "s", "and a long one after that", "z"})};
  std::vector<std::string> names = kColumns.names();
  names.emplace_back("other");
  Json row = {{"b", nullptr}};
  for (int left = *rc::gen::inRange(0, 6); left > 0; --left) {
    const std::string name = *rc::gen::elementOf(names);
    row.erase(name);
    row[name] = values[*rc::gen::inRange<size_t>(0, values.size())];
  }
  if (row.size() > 2) row.erase("b");
  return row;
}

Json any_rows() {
  Json rows = Json::array();
  for (int left = *rc::gen::inRange(1, 6); left > 0; --left) rows.push_back(any_row());
  return rows;
}

std::string text_of(const Json& value) {
  if (!value.is_array()) {
    return value.is_string() ? value.get<std::string>() : value.is_null() ? "" : value.dump();
  }
  std::string joined;
  for (const Json& each : value) {
    if (!each.is_null()) joined += (joined.empty() ? "" : "\001") + text_of(each);
  }
  return joined;
}

RC_GTEST_PROP(RequestReader, GivesEachRowItsOwnValuesWhateverCameBefore, ()) {
  RequestReader reader(kColumns);
  for (int batch = 0; batch < 3; ++batch) {
    reader.clear();
    RC_ASSERT_THROWS_AS(reader.add(Task::kRank, R"({"context": {"a": [1, {"b": )", 9), Error);
    reader.clear();
    std::vector<Json> all;
    for (int request = 0; request < 3; ++request) {
      const Json rows = any_rows();
      RC_ASSERT(reader.add(Task::kScore, Json{{"rows", rows}}.dump(), 9).first == std::ssize(all));
      all.insert(all.end(), rows.begin(), rows.end());
    }
    const std::span<const TextCells> columns = reader.columns(SIZE_MAX);
    for (size_t c = 0; c < columns.size(); ++c) {
      RC_ASSERT(columns[c].size() == all.size());
      for (size_t row = 0; row < all.size(); ++row) {
        RC_ASSERT(columns[c][row] == text_of(all[row].value(kColumns.names()[c], Json())));
      }
    }
  }
}

RC_GTEST_PROP(RequestReader, KeysAContextAsIfEachCandidateHadIt, ()) {
  std::vector<sparse::Feature> features = sparse::parse_combine_schema("a\nb\na#b\nb#a#a\na@b", "");
  features.push_back({{{"a", "a"}, {kColumns.names()[2], "c"}}});
  const sparse::Keyer keyer({features});
  const auto keys_of = [&](Task task, const Json& body) {
    RequestReader reader(kColumns);
    reader.add(task, body.dump(), 9);
    const std::span<const TextCells> columns = reader.columns(SIZE_MAX);
    sparse::KeyBatch keys;
    keyer.key(
        reader.size(),
        [&](const std::string& name) {
          return sparse::Cells(columns[kColumns.find(name).value_or(0)]);
        },
        keys);
    return keys.features;
  };
  const Json context = any_row();
  const Json candidates = any_rows();
  Json merged = Json::array();
  for (const Json& candidate : candidates) merged.emplace_back(context).update(candidate);
  const auto shared = keys_of(Task::kRank, {{"candidates", candidates}, {"context", context}});
  const auto plain = keys_of(Task::kScore, {{"rows", merged}});
  for (size_t f = 0; f < features.size(); ++f) {
    RC_ASSERT(shared[f].keys == plain[f].keys);
    RC_ASSERT(shared[f].rows == plain[f].rows);
  }
}

}  // namespace
}  // namespace tidemill::serve
