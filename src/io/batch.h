#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tidemill::io {

// In the metadata of a column that came from the feature store: JSON that says how to look it up.
constexpr const char* kFeatureNote = "tidemill.feature";

// What the batches of one file or table share.
struct Origin {
  std::string name;
  // All of its columns, also those that were not read.
  std::vector<std::string> columns;
  // Rows name their own fields, as in JSON, so a column that a batch lacks is merely empty there.
  bool fields_vary = false;
  // The columns were named by position.
  bool positional = false;
  enum class Cells : uint8_t { kTyped, kText, kJsonLines };
  // Where they are text, an empty one is missing.
  Cells cells = Cells::kTyped;
  // In its text, a comma may be the decimal mark.
  bool decimal_commas = false;
  // By column.
  std::map<std::string, std::string> feature_notes;
};

// Consecutive rows, and where they came from.
struct Batch {
  std::shared_ptr<arrow::RecordBatch> rows;
  std::shared_ptr<const Origin> origin;
  // "line 12" or "row 12". It may be slow.
  std::function<std::string(int64_t row)> position;
  // Of several paths that the user gave, the number of the one that these rows are from.
  size_t input = 0;

  int64_t size() const;
  std::vector<std::string> names() const;
  // The column with this name, or else with this name in another letter case, or else null.
  std::shared_ptr<arrow::Array> find(const std::string& name) const;
  // As find(), but a missing column is an error that lists the others.
  std::shared_ptr<arrow::Array> column(const std::string& name) const;
  // "clicks.csv, line 12"
  std::string where(int64_t row) const;
};

constexpr std::string_view kNoHeaderHint =
    "if there is no header, use --no-header (in Python, header=False)";

[[noreturn]] void fail_missing_column(const Origin& origin, std::string_view name);

}  // namespace tidemill::io
