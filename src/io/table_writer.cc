#include "io/table_writer.h"

#include <arrow/array/array_base.h>
#include <arrow/compute/api_vector.h>
#include <arrow/compute/cast.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>
#include <arrow/util/byte_size.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/writer.h>

#include "base/arrow_status.h"
#include "base/atomic_file.h"
#include "base/text.h"
#include "base/waves.h"
#include "io/batch.h"
#include "io/csv_format.h"
#include "io/json_format.h"
#include "io/output_stream.h"

namespace tidemill::io {
namespace {

using Format = WriteOptions::Format;

class TextWriter final : public TableWriter {
 public:
  TextWriter(const Location& location, const arrow::Schema& schema, const WriteOptions& options)
      : file_(location),
        options_(options),
        delimiter_(options.delimiter.value_or(
            TextOutput::plain_name(location).ends_with(".tsv") ? '\t' : ',')),
        header_(options.format == Format::kCsv && options.header
                    ? format_csv_header(schema.field_names(), delimiter_)
                    : "") {}

  std::function<void()> prepare(const std::shared_ptr<arrow::RecordBatch>& rows) override {
    return [this, text = options_.format == Format::kCsv
                             ? format_csv_rows(*rows, delimiter_, options_.is_table)
                             : format_json_rows(*rows)] { write(text); };
  }

  void commit() override {
    write("");
    file_.commit();
  }

 private:
  // The header waits for the first rows, so that a job that fails at once prints nothing.
  void write(std::string_view text) {
    if (!header_.empty()) file_.write(std::exchange(header_, ""));
    file_.write(text);
  }

  TextOutput file_;
  WriteOptions options_;
  char delimiter_;
  std::string header_;
};

class ArrowWriter final : public TableWriter {
 public:
  ArrowWriter(const Location& location, const std::shared_ptr<arrow::Schema>& schema)
      : name_(location.name()),
        file_(std::make_shared<OutputStream>(location)),
        writer_(unwrap(arrow::ipc::MakeStreamWriter(file_, schema), name_)) {}

  std::function<void()> prepare(const std::shared_ptr<arrow::RecordBatch>& rows) override {
    return [this, rows] { check(writer_->WriteRecordBatch(*rows), name_); };
  }

  void commit() override {
    check(writer_->Close(), name_);
    file_->commit();
  }

 private:
  std::string name_;
  std::shared_ptr<OutputStream> file_;
  std::shared_ptr<arrow::ipc::RecordBatchWriter> writer_;
};

constexpr int64_t kRowGroupRows = 200'000;
constexpr int64_t kRowGroupBytes = 128 << 20;

// Whether its first values are mostly different.
bool is_varied(const arrow::Array& values) {
  const auto sample = values.Slice(0, 1024);
  const auto different = arrow::compute::Unique(sample);
  return different.ok() && 2 * (*different)->length() > sample->length();
}

class ParquetWriter final : public TableWriter {
 public:
  ParquetWriter(const Location& location, std::shared_ptr<arrow::Schema> empty, bool is_table)
      : is_table_(is_table),
        name_(location.name()),
        file_(std::make_shared<OutputStream>(location)),
        schema_(std::move(empty)) {}

  std::function<void()> prepare(const std::shared_ptr<arrow::RecordBatch>& rows) override {
    return [this, rows] {
      if (!writer_) start(rows->schema(), rows.get());
      // Input files may differ in their types, and the first decides.
      arrow::ArrayVector columns;
      for (int i = 0; i < rows->num_columns(); ++i) {
        columns.push_back(unwrap(arrow::compute::Cast(*rows->column(i), schema_->field(i)->type()),
                                 "column " + quote(rows->column_name(i))));
      }
      // A row group is held in memory, however wide its rows are.
      if (is_table_ && held_bytes_ > kRowGroupBytes) {
        check(writer_->NewBufferedRowGroup(), name_);
        held_bytes_ = 0;
      }
      if (is_table_) held_bytes_ += arrow::util::ReferencedBufferSize(*rows).ValueOr(0);
      // A batch that makes a row group alone need not be gathered in memory first.
      check(rows->num_rows() >= kRowGroupRows && !is_table_
                ? writer_->WriteTable(*arrow::Table::Make(schema_, columns))
                : writer_->WriteRecordBatch(
                      *arrow::RecordBatch::Make(schema_, rows->num_rows(), columns)),
            name_);
    };
  }

  void commit() override {
    if (!writer_) start(schema_, nullptr);
    check(writer_->Close(), name_);
    file_->commit();
  }

 private:
  void start(const std::shared_ptr<arrow::Schema>& schema, const arrow::RecordBatch* first) {
    arrow::FieldVector fields = schema->fields();
    for (auto& field : fields) {
      if (field->type()->id() == arrow::Type::NA) field = field->WithType(arrow::utf8());
    }
    schema_ = arrow::schema(std::move(fields));
    parquet::WriterProperties::Builder builder;
    // Hashing numbers would take most of the time, and Snappy much of the rest for little gain.
    for (int i = 0; i < schema_->num_fields(); ++i) {
      const std::string& name = schema_->field(i)->name();
      const arrow::Type::type id = schema_->field(i)->type()->id();
      if (arrow::is_primitive(id)) builder.disable_dictionary(name);
      if (id == arrow::Type::INT64 || id == arrow::Type::TIMESTAMP) {
        builder.encoding(name, parquet::Encoding::DELTA_BINARY_PACKED);
      }
      if (arrow::is_floating(id) && first != nullptr && is_varied(*first->column(i))) {
        builder.compression(name, arrow::Compression::UNCOMPRESSED);
      }
    }
    const auto settings = builder.compression(arrow::Compression::SNAPPY)->build();
    parquet::ArrowWriterProperties::Builder of_arrow;
    of_arrow.set_use_threads(is_table_);
    if (is_table_ || std::ranges::any_of(schema_->fields(), [](const auto& field) {
          return field->HasMetadata() && field->metadata()->Contains(kFeatureNote);
        })) {
      of_arrow.store_schema();
    }
    writer_ = unwrap(parquet::arrow::FileWriter::Open(*schema_, arrow::default_memory_pool(), file_,
                                                      settings, of_arrow.build()),
                     name_);
  }

  bool is_table_;
  int64_t held_bytes_ = 0;
  std::string name_;
  std::shared_ptr<OutputStream> file_;
  std::shared_ptr<arrow::Schema> schema_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
};

}  // namespace

std::unique_ptr<TableWriter> TableWriter::open(const Location& location,
                                               std::shared_ptr<arrow::Schema> empty) {
  if (lower(location.path()).ends_with(".parquet")) {
    return open_as(location, std::move(empty), {Format::kParquet});
  }
  if (lower(location.path()).ends_with(".json") || lower(location.path()).ends_with(".jsonl")) {
    fail("cannot write {}: choose a .csv, .tsv or .parquet file", location.name());
  }
  return open_as(location, std::move(empty), {Format::kCsv});
}

std::unique_ptr<TableWriter> TableWriter::open_as(const Location& location,
                                                  std::shared_ptr<arrow::Schema> empty,
                                                  const WriteOptions& options) {
  if (options.format == Format::kArrow) return std::make_unique<ArrowWriter>(location, empty);
  if (options.format == Format::kParquet) {
    return std::make_unique<ParquetWriter>(location, std::move(empty), options.is_table);
  }
  return std::make_unique<TextWriter>(location, *empty, options);
}

int64_t write_table(arrow::RecordBatchReader& rows, const Location& location,
                    const WriteOptions& options,
                    const std::function<void(const arrow::RecordBatch&)>& each) {
  if (location.is_local() && options.format != Format::kArrow) {
    for (const Location::Entry& entry : location.parent().list()) {
      if (AtomicFile::is_leftover(entry.name, location.base_name())) {
        location.parent().child(entry.name).remove();
      }
    }
  }
  const auto writer = TableWriter::open_as(location, rows.schema(), options);
  const bool is_text = options.format == Format::kCsv || options.format == Format::kJsonLines;
  constexpr int64_t kTextRows = 8192;
  int64_t count = 0;
  while (true) {
    const auto batch = rows.Next();
    if (!batch.ok()) throw Error(batch.status().message());
    if (!*batch) break;
    const int64_t size = (*batch)->num_rows();
    count += size;
    each(**batch);
    if (is_text) {
      in_waves((size + kTextRows - 1) / kTextRows, [&](size_t piece) {
        return writer->prepare((*batch)->Slice(static_cast<int64_t>(piece) * kTextRows, kTextRows));
      });
    } else if (size > 0) {
      writer->prepare (*batch)();
    }
  }
  writer->commit();
  return count;
}

}  // namespace tidemill::io
