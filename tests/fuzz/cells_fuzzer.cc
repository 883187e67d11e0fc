#include <arrow/array/builder_binary.h>

#include "sparse/cells.h"
#include "sparse/column_kind.h"
#include "sparse/keys.h"
#include "support/fuzzing.h"

void tidemill::fuzz(const std::string& input) {
  arrow::BinaryBuilder builder;
  for (const std::string_view cell : split(input, '\n')) require(builder.Append(cell).ok());
  const sparse::Cells cells(builder.Finish().ValueOrDie(), "time");

  std::vector<uint64_t> expected;
  cells.for_each_text(
      [&](uint32_t, std::string_view text) { expected.push_back(sparse::value_key(text, 1)); });
  sparse::FeatureKeys keys;
  sparse::key_values(cells, 1, keys);
  require(keys.keys == expected);

  sparse::ColumnSurvey("time").add(cells);
  sparse::key_buckets(cells, 1, "time", keys);
  require(keys.size() <= expected.size());
}
