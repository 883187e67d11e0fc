#include "io/table_columns.h"

#include <arrow/array/array_nested.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>

#include <algorithm>

#include "base/arrow_status.h"

namespace tidemill::io {

TableColumns::TableColumns(const arrow::Schema& schema, const std::string& name,
                           const ReadOptions& options)
    : origin_(std::make_shared<Origin>(Origin{name})) {
  const std::vector<std::string> names = names_for_table(options, schema.field_names(), name);
  arrow::FieldVector wanted;
  for (int column = 0; column < schema.num_fields(); ++column) {
    const size_t before = wanted.size();
    add(schema.field(column)->WithName(names[column]), {needed_.size()}, options, wanted);
    if (wanted.size() > before) needed_.push_back(column);
  }
  schema_ = arrow::schema(std::move(wanted));
}

void TableColumns::add(const std::shared_ptr<arrow::Field>& field, const Leaf& leaf,
                       const ReadOptions& options, arrow::FieldVector& wanted) {
  if (options.open_structs && field->type()->id() == arrow::Type::STRUCT) {
    Leaf inner = leaf;
    inner.struct_path.push_back(0);
    for (const auto& child : field->Flatten()) {
      add(child, inner, options, wanted);
      ++inner.struct_path.back();
    }
    return;
  }
  origin_->columns.push_back(field->name());
  if (field->HasMetadata() && field->metadata()->Contains(kFeatureNote)) {
    origin_->feature_notes[field->name()] = *field->metadata()->Get(kFeatureNote);
  }
  if (options.wants(field->name())) {
    wanted.push_back(field);
    leaves_.push_back(leaf);
  }
}

int64_t TableColumns::rows_per_batch(int64_t items, int64_t rows) const {
  constexpr int64_t kCells = 160 << 10;
  const int64_t most = std::clamp<int64_t>(kCells / (std::ssize(leaves_) + 1), 256, 16384);
  return items <= kCells ? most : std::min(most, kCells * rows / items + 1);
}

Batch TableColumns::make_batch(const arrow::ArrayVector& arrays, int64_t first_row,
                               int64_t rows) const {
  arrow::ArrayVector columns;
  columns.reserve(leaves_.size());
  for (const Leaf& leaf : leaves_) {
    std::shared_ptr<arrow::Array> array = arrays[leaf.array];
    for (const int field : leaf.struct_path) {
      array = unwrap(static_cast<const arrow::StructArray&>(*array).GetFlattenedField(field),
                     origin_->name);
    }
    columns.push_back(std::move(array));
  }
  return {arrow::RecordBatch::Make(schema_, rows, std::move(columns)), origin_,
          [first_row](int64_t row) { return fmt::format("row {}", first_row + row + 1); }};
}

}  // namespace tidemill::io
