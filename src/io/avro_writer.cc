#include "io/avro_writer.h"

#include <arrow/array.h>
#include <arrow/compute/api.h>
#include <arrow/record_batch.h>
#include <arrow/util/compression.h>

#include <nlohmann/json.hpp>

#include "base/arrow_status.h"
#include "base/atomic_file.h"
#include "base/text.h"
#include "base/varint.h"
#include "io/output.h"

namespace tidemill::io {
namespace {

using Json = nlohmann::ordered_json;
using Type = std::shared_ptr<arrow::DataType>;

// How a column is declared, and the Arrow type that it is written from.
struct Form {
  Json avro;
  Type arrow;
};

Form form_of(const Type& type, const std::string& column) {
  const arrow::Type::type id = type->id();
  if (id == arrow::Type::DICTIONARY) {
    return form_of(static_cast<const arrow::DictionaryType&>(*type).value_type(), column);
  }
  if (arrow::is_list(id)) {
    const Form item = form_of(type->field(0)->type(), column);
    return {{{"type", "array"}, {"items", Json::array({"null", item.avro})}},
            arrow::large_list(item.arrow)};
  }
  if (id == arrow::Type::TIMESTAMP) {
    const std::string& zone = static_cast<const arrow::TimestampType&>(*type).timezone();
    return {{{"type", "long"},
             {"logicalType", zone.empty() ? "local-timestamp-micros" : "timestamp-micros"}},
            arrow::timestamp(arrow::TimeUnit::MICRO, zone)};
  }
  if (arrow::is_date(id)) return {{{"type", "int"}, {"logicalType", "date"}}, arrow::date32()};
  if (id == arrow::Type::BOOL) return {"boolean", type};
  if (id == arrow::Type::INT32) return {"int", type};
  if (id == arrow::Type::FLOAT) return {"float", type};
  if (arrow::is_integer(id)) return {"long", arrow::int64()};
  if (arrow::is_floating(id)) return {"double", arrow::float64()};
  if (arrow::is_string(id) || id == arrow::Type::STRING_VIEW || id == arrow::Type::NA) {
    return {"string", arrow::large_utf8()};
  }
  if (arrow::is_binary(id) || id == arrow::Type::BINARY_VIEW) {
    return {"bytes", arrow::large_binary()};
  }
  fail("the column {} is of {}, which is not written to Avro; choose Parquet", quote(column),
       type->ToString());
}

template <class Plain>
Plain value_at(const arrow::Array& values, int64_t row) {
  return values.data()->GetValues<Plain>(1)[row];
}

template <class Plain>
void put_plain(std::string& bytes, Plain value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void put_value(std::string& bytes, const arrow::Array& values, int64_t row) {
  put_number(bytes, values.IsValid(row) ? 1 : 0);
  if (values.IsNull(row)) return;
  switch (values.type_id()) {
    case arrow::Type::BOOL:
      put_plain(bytes, static_cast<const arrow::BooleanArray&>(values).Value(row));
      break;
    case arrow::Type::INT32:
    case arrow::Type::DATE32:
      put_number(bytes, value_at<int32_t>(values, row));
      break;
    case arrow::Type::FLOAT:
      put_plain(bytes, value_at<float>(values, row));
      break;
    case arrow::Type::DOUBLE:
      put_plain(bytes, value_at<double>(values, row));
      break;
    case arrow::Type::LARGE_STRING:
    case arrow::Type::LARGE_BINARY:
      put_text(bytes, static_cast<const arrow::LargeBinaryArray&>(values).GetView(row));
      break;
    case arrow::Type::LARGE_LIST: {
      const auto& lists = static_cast<const arrow::LargeListArray&>(values);
      if (lists.value_length(row) > 0) put_number(bytes, lists.value_length(row));
      for (int64_t at = lists.value_offset(row); at < lists.value_offset(row + 1); ++at) {
        put_value(bytes, *lists.values(), at);
      }
      put_number(bytes, 0);
      break;
    }
    default:
      put_number(bytes, value_at<int64_t>(values, row));
  }
}

std::string deflated(const std::string& bytes) {
  arrow::util::GZipCodecOptions options;
  options.gzip_format = arrow::util::GZipFormat::DEFLATE;
  options.compression_level = 1;
  const auto codec = unwrap(arrow::util::Codec::Create(arrow::Compression::GZIP, options), "Avro");
  const auto* const start = reinterpret_cast<const uint8_t*>(bytes.data());
  std::string packed(codec->MaxCompressedLen(std::ssize(bytes), start), '\0');
  packed.resize(unwrap(codec->Compress(std::ssize(bytes), start, std::ssize(packed),
                                       reinterpret_cast<uint8_t*>(packed.data())),
                       "Avro"));
  return packed;
}

class AvroWriter final : public TableWriter {
 public:
  AvroWriter(const Location& location, std::shared_ptr<arrow::Schema> schema)
      : schema_(std::move(schema)) {
    Json fields = Json::array();
    for (const auto& field : schema_->fields()) {
      if (!is_identifier(field->name())) {
        fail("Avro's names have only letters, digits and _, so rename the column {}",
             quote(field->name()));
      }
      const Form form = form_of(field->type(), field->name());
      fields.push_back({{"name", field->name()}, {"type", Json::array({"null", form.avro})}});
      types_.push_back(form.arrow);
    }
    std::string header = "Obj\x01";
    put_number(header, 2);
    put_text(header, "avro.schema");
    put_text(header, Json{{"type", "record"}, {"name", "Row"}, {"fields", fields}}.dump());
    put_text(header, "avro.codec");
    put_text(header, "deflate");
    put_number(header, 0);
    file_ = Output::open(location);
    file_->write(header + marker_);
  }

  std::function<void()> prepare(const std::shared_ptr<arrow::RecordBatch>& rows) override {
    arrow::ArrayVector columns;
    for (int i = 0; i < rows->num_columns(); ++i) {
      arrow::compute::CastOptions options;
      options.allow_time_truncate = true;
      columns.push_back(unwrap(arrow::compute::Cast(*rows->column(i), types_[i], options),
                               "column " + quote(schema_->field(i)->name())));
    }
    std::string records;
    for (int64_t row = 0; row < rows->num_rows(); ++row) {
      for (const auto& column : columns) put_value(records, *column, row);
    }
    std::string block;
    put_number(block, rows->num_rows());
    put_text(block, deflated(records));
    return [this, block = block + marker_] { file_->write(block); };
  }

  void commit() override { file_->commit(); }

 private:
  std::shared_ptr<arrow::Schema> schema_;
  std::vector<Type> types_;
  std::string marker_ = random_suffix() + random_suffix();
  std::unique_ptr<Output> file_;
};

}  // namespace

std::unique_ptr<TableWriter> open_avro(const Location& location,
                                       std::shared_ptr<arrow::Schema> schema) {
  return std::make_unique<AvroWriter>(location, std::move(schema));
}

}  // namespace tidemill::io
