#include "io/parquet_column.h"

#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/type_traits.h>
#include <arrow/util/bitmap_generate.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>

#include <span>
#include <utility>

#include "base/arrow_status.h"
#include "io/text_column.h"

namespace tidemill::io {
namespace {

constexpr std::string_view kNotParquet = "it cannot be read as Parquet";

// The view type for a flat column of strings or bytes, and null for any other.
std::shared_ptr<arrow::DataType> view_type(const parquet::arrow::SchemaField& field) {
  if (!field.is_leaf() || field.level_info.rep_level > 0) return nullptr;
  const arrow::DataType* type = field.field->type().get();
  if (type->id() == arrow::Type::DICTIONARY) {
    type = static_cast<const arrow::DictionaryType*>(type)->value_type().get();
  }
  if (arrow::is_string(type->id()) || type->id() == arrow::Type::STRING_VIEW) {
    return arrow::utf8_view();
  }
  return arrow::is_base_binary_like(type->id()) ? arrow::binary_view() : nullptr;
}

// Fills string views from Parquet's decoded values, converting a dictionary only once.
class TextReader {
 public:
  TextReader(std::shared_ptr<parquet::ColumnReader> reader, std::shared_ptr<arrow::DataType> type)
      : reader_(std::move(reader)), type_(std::move(type)) {}

  std::shared_ptr<arrow::Array> operator()(int64_t rows) {
    thread_local std::vector<int16_t> present;
    present.assign(rows, 1);
    TextColumn column(rows);
    const bool coded = reader_->GetExposedEncoding() == parquet::ExposedEncoding::DICTIONARY;
    // The values go to the front of the column. A read stops at the end of a page.
    int64_t values = 0;
    for (int64_t row = 0; row < rows;) {
      const std::span<int16_t> levels = std::span(present).subspan(row);
      const int64_t count =
          coded ? read_coded(levels, column, values) : read_plain(levels, column, values);
      if (count == 0) fail("{}: a column ends early", kNotParquet);
      row += count;
    }
    if (values < rows) column.spread(values, present);
    const auto data = column.finish(type_, values < rows ? validity(present) : nullptr);
    if (dictionary_) data->buffers.back() = dictionary_->buffers.back();
    return arrow::MakeArray(data);
  }

 private:
  parquet::ByteArrayReader& reader() const {
    return static_cast<parquet::ByteArrayReader&>(*reader_);
  }

  int64_t read_plain(std::span<int16_t> levels, TextColumn& column, int64_t& filled) const {
    thread_local std::vector<parquet::ByteArray> values;
    values.resize(levels.size());
    int64_t found = 0;
    const int64_t count =
        reader().ReadBatch(std::ssize(levels), levels.data(), nullptr, values.data(), &found);
    column.set_copies(std::exchange(filled, filled + found), std::span(values).first(found));
    return count;
  }

  int64_t read_coded(std::span<int16_t> levels, TextColumn& column, int64_t& filled) {
    thread_local std::vector<int32_t> codes;
    codes.resize(levels.size());
    int64_t found = 0;
    const parquet::ByteArray* entries = nullptr;
    int32_t size = 0;
    const int64_t count = reader().ReadBatchWithDictionary(
        std::ssize(levels), levels.data(), nullptr, codes.data(), &found, &entries, &size);
    if (!dictionary_) {
      TextColumn dictionary(size);
      dictionary.set_copies(0, std::span(entries, size));
      dictionary_ = dictionary.finish(type_);
    }
    const std::span texts(dictionary_->GetValues<ShortText>(1), dictionary_->length);
    int64_t next = std::exchange(filled, filled + found);
    for (const size_t code : std::span(codes).first(found)) {
      if (code >= texts.size()) fail("{}: a code is outside its dictionary", kNotParquet);
      column.set(next++, texts[code]);
    }
    return count;
  }

  static std::shared_ptr<arrow::Buffer> validity(const std::vector<int16_t>& present) {
    const auto bitmap = unwrap(arrow::AllocateBitmap(std::ssize(present)), kNotParquet);
    arrow::internal::GenerateBitsUnrolled(
        bitmap->mutable_data(), 0, std::ssize(present),
        [next = present.begin()]() mutable { return *next++ == 1; });
    return bitmap;
  }

  std::shared_ptr<parquet::ColumnReader> reader_;
  std::shared_ptr<arrow::DataType> type_;
  std::shared_ptr<arrow::ArrayData> dictionary_;
};

}  // namespace

void add_leaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
  if (field.is_leaf()) leaves.push_back(field.column_index);
  for (const parquet::arrow::SchemaField& child : field.children) add_leaves(child, leaves);
}

ParquetColumn open_parquet_column(parquet::arrow::FileReader& file, int row_group, int field) {
  const parquet::arrow::SchemaField& described = file.manifest().schema_fields[field];
  if (auto type = view_type(described)) {
    auto reader = file.parquet_reader()->RowGroup(row_group)->ColumnWithExposeEncoding(
        described.column_index, parquet::ExposedEncoding::DICTIONARY);
    if (reader->type() != parquet::Type::BYTE_ARRAY) fail("{}: its schemas disagree", kNotParquet);
    return TextReader(std::move(reader), std::move(type));
  }
  std::vector<int> leaves;
  add_leaves(described, leaves);
  const std::shared_ptr<arrow::RecordBatchReader> reader =
      unwrap(file.GetRecordBatchReader({row_group}, leaves), kNotParquet);
  return [reader](int64_t rows) {
    const auto batch = unwrap(reader->Next(), kNotParquet);
    if (!batch || batch->num_rows() != rows) fail("{}: a column ends early", kNotParquet);
    return batch->column(0);
  };
}

std::shared_ptr<arrow::Schema> parquet_schema(parquet::arrow::FileReader& file) {
  arrow::FieldVector fields;
  for (const parquet::arrow::SchemaField& described : file.manifest().schema_fields) {
    const auto type = view_type(described);
    fields.push_back(type ? described.field->WithType(type) : described.field);
  }
  return arrow::schema(std::move(fields));
}

}  // namespace tidemill::io
