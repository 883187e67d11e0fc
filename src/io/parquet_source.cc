#include "io/parquet_source.h"

#include <arrow/type.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "base/arrow_status.h"
#include "io/parquet_column.h"
#include "io/table_columns.h"

namespace tidemill::io {
namespace {

struct OpenFile {
  std::string name;
  std::unique_ptr<parquet::arrow::FileReader> reader;
  TableColumns columns;
  int64_t rows_per_piece;
};

// Going by the first row group.
int64_t rows_per_piece_of(const parquet::arrow::FileReader& file, const TableColumns& columns) {
  const auto metadata = file.parquet_reader()->metadata();
  if (metadata->num_row_groups() == 0) return 1;
  std::vector<int> leaves;
  for (const int field : columns.needed()) add_leaves(file.manifest().schema_fields[field], leaves);
  const auto group = metadata->RowGroup(0);
  int64_t items = 0;
  for (const int leaf : leaves) {
    if (metadata->schema()->Column(leaf)->max_repetition_level() == 0) continue;
    items += std::clamp<int64_t>(group->ColumnChunk(leaf)->num_values(), 0, INT32_MAX);
  }
  return columns.rows_per_batch(items, std::clamp<int64_t>(group->num_rows(), 0, INT32_MAX));
}

// A row group is far larger than a piece and each of its columns must be read in order, so threads
// that decode neighbouring pieces follow each other through the columns.
class RowGroup {
 public:
  RowGroup(std::shared_ptr<OpenFile> file, int index, int64_t first_row)
      : file_(std::move(file)),
        first_row_(first_row),
        rows_(file_->reader->parquet_reader()->metadata()->RowGroup(index)->num_rows()),
        step_(file_->rows_per_piece),
        columns_(file_->columns.needed().size()) {
    for (size_t i = 0; i < columns_.size(); ++i) {
      columns_[i].read = open_parquet_column(*file_->reader, index, file_->columns.needed()[i]);
    }
  }

  int64_t rows() const { return rows_; }
  int64_t rows_from(int64_t row) const { return std::min(step_, rows_ - row); }

  Batch decode(int64_t row) {
    arrow::ArrayVector arrays(columns_.size());
    // The first round passes over columns that another thread is reading.
    for (const bool wait : {false, true}) {
      for (size_t i = 0; i < columns_.size(); ++i) {
        if (arrays[i]) continue;
        std::unique_lock lock(columns_[i].mutex, std::try_to_lock);
        if (!lock && wait) lock.lock();
        if (lock) arrays[i] = take(columns_[i], row);
      }
    }
    return file_->columns.make_batch(arrays, first_row_ + row, rows_from(row));
  }

 private:
  struct Column {
    std::mutex mutex;
    ParquetColumn read;
    int64_t next_row = 0;
    // Read on the way to a later piece, by first row.
    std::map<int64_t, std::shared_ptr<arrow::Array>> waiting;
    std::string failure;
  };

  std::shared_ptr<arrow::Array> take(Column& column, int64_t row) {
    for (; column.next_row <= row && column.failure.empty(); column.next_row += step_) {
      try {
        auto array = column.read(rows_from(column.next_row));
        column.waiting.emplace(column.next_row, std::move(array));
      } catch (const std::exception& error) {
        column.failure = error.what();
      }
    }
    const auto found = column.waiting.extract(row);
    if (!found) fail("{}, near row {}: {}", file_->name, first_row_ + row + 1, column.failure);
    return found.mapped();
  }

  std::shared_ptr<OpenFile> file_;
  int64_t first_row_;
  int64_t rows_;
  int64_t step_;
  std::vector<Column> columns_;
};

class ParquetSource final : public Source {
 public:
  explicit ParquetSource(std::shared_ptr<OpenFile> file) : file_(std::move(file)) {}

  Piece next() override {
    while (!group_ || row_ >= group_->rows()) {
      if (next_group_ == file_->reader->num_row_groups()) return {};
      try {
        group_ = std::make_shared<RowGroup>(file_, next_group_++, taken_);
      } catch (const std::exception& error) {
        fail("{}: {}", file_->name, error.what());
      }
      row_ = 0;
    }
    Piece piece = [group = group_, row = row_] { return group->decode(row); };
    taken_ += group_->rows_from(row_);
    row_ += group_->rows_from(row_);
    return piece;
  }

  std::optional<double> fraction() const override {
    const int64_t total = file_->reader->parquet_reader()->metadata()->num_rows();
    return static_cast<double>(taken_) / static_cast<double>(std::max<int64_t>(total, 1));
  }

 private:
  std::shared_ptr<OpenFile> file_;
  std::shared_ptr<RowGroup> group_;
  int next_group_ = 0;
  int64_t row_ = 0;
  int64_t taken_ = 0;
};

}  // namespace

std::unique_ptr<parquet::arrow::FileReader> open_parquet_file(const Location& file) {
  const std::string& name = file.name();
  // For each column. Every read from an object store is a request.
  const int64_t buffer_bytes = file.is_local() ? 64 << 10 : 2 << 20;
  parquet::ReaderProperties reading;
  reading.enable_buffered_stream();
  reading.set_buffer_size(buffer_bytes);
  reading.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties decoding;
  decoding.set_pre_buffer(false);

  parquet::arrow::FileReaderBuilder builder;
  check(builder.Open(file.open(), reading), name);
  return unwrap(builder.properties(decoding)->Build(), name);
}

std::unique_ptr<Source> open_parquet(const Location& file, const ReadOptions& options) {
  const std::string& name = file.name();
  auto reader = open_parquet_file(file);
  TableColumns columns(*parquet_schema(*reader), name, options);
  const int64_t rows = rows_per_piece_of(*reader, columns);
  reader->set_batch_size(rows);
  return std::make_unique<ParquetSource>(
      std::make_shared<OpenFile>(OpenFile{name, std::move(reader), std::move(columns), rows}));
}

}  // namespace tidemill::io
