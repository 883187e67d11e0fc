#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "features/cell.h"
#include "io/batch.h"
#include "io/read_options.h"

namespace tidemill::features {

struct Rejected {
  // In its batch.
  int64_t row = 0;
  // JSON, unless it came as something else.
  std::string payload;
  // Empty if it is for one of the neighbours.
  std::string problem;
};

struct Checked {
  // With a column for each field, of its type.
  std::shared_ptr<arrow::RecordBatch> rows;
  std::vector<Rejected> rejected;
  // How many rows had each field that is not known.
  std::map<std::string, int64_t> unknown;
};

// The one judge of rows, however they come. Its rules work on messages. A table whose columns all
// convert whole skips them, and any other has its rows turned into messages. Thread-safe.
class Validator {
 public:
  struct Rules {
    std::vector<Field> fields;
    // If a message says which set it is for, it must be this one.
    std::string project;
    std::string set;
    // No time may be later.
    int64_t latest = INT64_MAX;
    // Other sets on the same topic, as project/name.
    std::vector<std::string> neighbours;
  };

  explicit Validator(Rules rules);

  // How a source should be opened for this.
  io::ReadOptions read_options() const;
  Checked check(const io::Batch& batch) const;
  // Throws RowError unless every row is valid.
  std::shared_ptr<arrow::RecordBatch> all(const io::Batch& batch) const;
  // Each is a JSON object or a FeatureRow.
  Checked check_messages(std::span<const std::string_view> messages, bool from_text) const;
  const std::shared_ptr<arrow::Schema>& schema() const { return schema_; }

 private:
  std::shared_ptr<arrow::RecordBatch> convert_whole(const io::Batch& batch) const;
  // `messages` is of binary.
  Checked check_column(const arrow::Array& messages, bool from_text) const;
  // Throws Error for a message that is not valid. Returns false if it is for a neighbour.
  bool read(std::string_view message, bool from_text, std::vector<Cell>& cells,
            std::map<std::string, int64_t>& unknown) const;
  bool is_own(const Cell& named) const;

  Rules rules_;
  std::shared_ptr<arrow::Schema> schema_;
  std::map<std::string, size_t, std::less<>> places_;
};

}  // namespace tidemill::features
