#include <arrow/array/array_nested.h>
#include <arrow/record_batch.h>

#include <algorithm>

#include "base/arrow_status.h"
#include "io/source.h"
#include "io/table_columns.h"

namespace tidemill::io {
namespace {

constexpr const char* kName = "the table";

template <class List>
int64_t items_in(const arrow::Array& column) {
  if (column.type_id() != List::TypeClass::type_id) return 0;
  const auto& list = static_cast<const List&>(column);
  return list.value_offset(list.length()) - list.value_offset(0);
}

class ArrowSource final : public Source {
 public:
  ArrowSource(std::shared_ptr<arrow::RecordBatchReader> reader, const ReadOptions& options,
              bool in_memory)
      : in_memory_(in_memory),
        reader_(std::move(reader)),
        columns_(std::make_shared<TableColumns>(*reader_->schema(), kName, options)) {}

  Piece next() override {
    while (!current_ || offset_ == current_->num_rows()) {
      current_ = unwrap(reader_->Next(), kName);
      offset_ = 0;
      if (!current_) return {};
    }
    const int64_t rows = std::min(rows_per_piece(), current_->num_rows() - offset_);
    Piece piece = [columns = columns_, whole = current_, offset = offset_, first = taken_, rows] {
      arrow::ArrayVector arrays;
      for (const int column : columns->needed()) {
        arrays.push_back(whole->column(column)->Slice(offset, rows));
      }
      return columns->make_batch(arrays, first, rows);
    };
    offset_ += rows;
    taken_ += rows;
    return piece;
  }

  bool may_wait() const override { return !in_memory_; }

 private:
  int64_t rows_per_piece() const {
    int64_t items = 0;
    for (const int place : columns_->needed()) {
      const auto column = current_->column(place);
      items += items_in<arrow::ListArray>(*column) + items_in<arrow::LargeListArray>(*column);
    }
    return columns_->rows_per_batch(items, current_->num_rows());
  }

  bool in_memory_;
  std::shared_ptr<arrow::RecordBatchReader> reader_;
  std::shared_ptr<const TableColumns> columns_;
  std::shared_ptr<arrow::RecordBatch> current_;
  int64_t offset_ = 0;
  int64_t taken_ = 0;
};

}  // namespace

Dataset arrow_dataset(std::function<std::shared_ptr<arrow::RecordBatchReader>()> open,
                      bool repeatable) {
  return {kName,
          [open = std::move(open), repeatable](const ReadOptions& options) {
            return std::make_unique<ArrowSource>(open(), options, repeatable);
          },
          repeatable};
}

}  // namespace tidemill::io
