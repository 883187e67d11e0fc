#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <string>
#include <vector>

#include "features/value_type.h"

namespace arrow {
class RecordBatchBuilder;
}

namespace tidemill::features {

// One value of a message, as it came and then as its field's type.
struct Cell {
  // One that is kTyped came with its `type`. The items of a kObject are its keys and values in
  // turn.
  enum class Kind : uint8_t {
    kAbsent,
    kNull,
    kBool,
    kNumber,
    kText,
    kBase64,
    kList,
    kObject,
    kTyped,
    kOther
  };

  Kind kind = Kind::kAbsent;
  std::string text;
  std::vector<Cell> items;
  // convert() sets one of these, or else `text`.
  int64_t integer = 0;
  double real = 0;
  ValueType type;

  static Cell of(ValueType type, int64_t integer = 0, double real = 0) {
    return {.kind = Kind::kTyped, .integer = integer, .real = real, .type = type};
  }

  bool is_null() const { return kind <= Kind::kNull; }
  // For a message.
  std::string shown() const;
  bool operator==(const Cell&) const = default;
};

// Returns false if it is not of that type. NaN becomes null. With `from_text`, text may spell a
// number or a flag, as in CSV.
bool convert(Cell& cell, ValueType type, bool from_text);

// Makes a batch of rows whose cells have been converted.
class RowBuilder {
 public:
  // The fields must outlive it.
  explicit RowBuilder(const std::vector<Field>& fields);
  ~RowBuilder();

  void add(const std::vector<Cell>& cells);
  void add_to(size_t field, const Cell& cell);
  std::shared_ptr<arrow::RecordBatch> finish();

 private:
  const std::vector<Field>& fields_;
  std::unique_ptr<arrow::RecordBatchBuilder> builder_;
};

}  // namespace tidemill::features
