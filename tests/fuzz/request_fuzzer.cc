#include "serve/request_reader.h"
#include "sparse/keyer.h"
#include "support/fuzzing.h"

void tidemill::fuzz(const std::string& input) {
  static const serve::Columns columns({"a", "b", "a.b"});
  static const sparse::Keyer keyer({sparse::parse_combine_schema("a\nb\na#a.b", ""), {"b"}});
  serve::RequestReader reader(columns);
  // One reader for all, as a server has it.
  for (const std::string& body : {input, R"({"rows":[{"a":)" + input + "}]}",
                                  R"({"context":{"a":1},"candidates":[{},)" + input + "]}",
                                  R"({"candidates":[{"a":2},{}],"context":)" + input + "}"}) {
    for (const serve::Task task : {serve::Task::kScore, serve::Task::kRank}) {
      may_refuse([&] {
        reader.clear();
        require(reader.add(task, body, 50).count == reader.size());
        const std::span<const TextCells> cells = reader.columns(1 << 20);
        if (reader.size() == 0) return;
        sparse::KeyBatch keys;
        keyer.key(
            reader.size(),
            [&](const std::string& name) {
              return sparse::Cells(cells[columns.find(name).value_or(0)]);
            },
            keys, 10'000);
        for (const sparse::FeatureKeys& feature : keys.features) {
          require(feature.rows.empty() || feature.rows.back() < reader.size());
        }
      });
    }
  }
}
