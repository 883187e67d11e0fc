#include <arrow/array.h>
#include <arrow/compute/cast.h>
#include <arrow/io/memory.h>
#include <arrow/json/api.h>
#include <arrow/table.h>

#include <algorithm>
#include <map>

#include "base/arrow_status.h"
#include "base/text.h"
#include "io/json_rows.h"
#include "io/table_file.h"

namespace tidemill::io {
namespace {

using Schema = std::shared_ptr<arrow::Schema>;

// Arrow takes some strings for times, block by block.
arrow::FieldVector without_times(arrow::FieldVector fields) {
  for (auto& field : fields) {
    const arrow::Type::type id = field->type()->id();
    const arrow::FieldVector inner = without_times(field->type()->fields());
    if (id == arrow::Type::TIMESTAMP) field = field->WithType(arrow::utf8());
    if (id == arrow::Type::LIST) field = field->WithType(arrow::list(inner[0]));
    if (id == arrow::Type::STRUCT) field = field->WithType(arrow::struct_(inner));
  }
  return fields;
}

// Arrow's reader names no line, and has no limit of depth.
void check_lines(const Batch& batch, bool only_deep) {
  const auto lines = std::static_pointer_cast<arrow::BinaryArray>(batch.rows->column(0));
  JsonRows checker([](std::string_view /*field*/) { return std::nullopt; });
  for (int64_t row = 0; row < lines->length(); ++row) {
    const std::string_view line = lines->GetView(row);
    const auto opens = [](char c) { return c == '{' || c == '['; };
    if (only_deep && std::ranges::count_if(line, opens) <= kMaxJsonDepth) continue;
    try {
      if (!is_utf8(line)) fail("the text is not UTF-8; save the file as UTF-8");
      checker.add(line);
    } catch (const Error& error) {
      fail("{}: {}", batch.where(row), error.what());
    }
  }
}

Rows parse(const Batch& batch, const Schema& schema) {
  if (batch.size() == 0) {
    return unwrap(arrow::RecordBatch::MakeEmpty(schema ? schema : arrow::schema({})), "rows");
  }
  std::string text;
  const auto lines = std::static_pointer_cast<arrow::BinaryArray>(batch.rows->column(0));
  for (int64_t row = 0; row < lines->length(); ++row) (text += lines->GetView(row)) += '\n';
  const arrow::json::ReadOptions reading{false, static_cast<int32_t>(text.size() + 1)};
  const auto input =
      std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(text));
  const auto reader = unwrap(
      arrow::json::TableReader::Make(arrow::default_memory_pool(), input, reading, {schema}), "");
  const auto table = reader->Read();
  if (!table.ok() || (*table)->num_rows() != batch.size() || !is_utf8(text)) {
    check_lines(batch, false);
    fail("{} or after: {}", batch.where(0), table.status().message());
  }
  return unwrap((*table)->CombineChunksToBatch(), batch.origin->name);
}

std::shared_ptr<arrow::Array> as_views(const arrow::Array& strings) {
  return unwrap(arrow::compute::Cast(strings, arrow::utf8_view()), "a column");
}

// Arrow has read them as floats.
void refuse_long_ids(const Batch& batch, const arrow::Array& values, const std::string& name) {
  if (values.type_id() != arrow::Type::DOUBLE) return;
  const auto& numbers = static_cast<const arrow::DoubleArray&>(values);
  for (int64_t row = 0; row < numbers.length(); ++row) {
    if (numbers.IsValid(row) && numbers.Value(row) >= 0x1p63 && numbers.Value(row) <= 0x1p64) {
      fail("{}: {} would lose digits; put ids from 2^63 on in quotes", batch.where(row),
           quote(name));
    }
  }
}

class JsonTable final : public TableFormat {
 public:
  void survey(const InputFile& file) override {
    const auto source = dataset_of(file).open({.keep_json_lines = true});
    while (decode_some(*source, [this](const Batch& batch) { return look_at(batch); })) {
    }
  }

  Schema settle() override {
    arrow::FieldVector fields = parsed_->fields();
    for (auto& field : fields) {
      if (field->type()->id() != arrow::Type::STRING) continue;
      field = field->WithType(guesses_[field->name()].result().type);
    }
    return schema_ = arrow::schema(std::move(fields));
  }

  NextRows open(const InputFile& file) const override {
    return joined_rows(dataset_of(file).open({.keep_json_lines = true}), [this](const Batch& b) {
      arrow::ArrayVector columns = parse(b, parsed_)->columns();
      if (std::ssize(columns) != schema_->num_fields()) fail("{} has changed", b.origin->name);
      for (int c = 0; c < schema_->num_fields(); ++c) {
        const CellType wanted{schema_->field(c)->type()};
        if (wanted.type->Equals(columns[c]->type())) continue;
        columns[c] = wanted.convert(*as_views(*columns[c]), false);
      }
      return arrow::RecordBatch::Make(schema_, b.size(), std::move(columns));
    });
  }

 private:
  std::function<void()> look_at(const Batch& batch) {
    if (batch.origin->cells != Origin::Cells::kJsonLines) {
      fail("{} is not JSON lines", batch.origin->name);
    }
    check_lines(batch, true);
    Rows rows = parse(batch, nullptr);
    const Schema plain = arrow::schema(without_times(rows->schema()->fields()));
    if (!plain->Equals(*rows->schema())) rows = parse(batch, plain);
    std::map<std::string, TypeGuess> guesses;
    for (int c = 0; c < rows->num_columns(); ++c) {
      refuse_long_ids(batch, *rows->column(c), rows->column_name(c));
      if (rows->column(c)->type_id() != arrow::Type::STRING) continue;
      (guesses[rows->column_name(c)] = TypeGuess::of_strings())
          .see(*as_views(*rows->column(c)), false);
    }
    return [this, plain, guesses, where = batch.size() > 0 ? batch.where(0) : ""] {
      parsed_ = widened(parsed_, plain, where + " or after");
      check_width(parsed_->num_fields(), where);
      for (const auto& [name, guess] : guesses) guesses_[name].merge(guess);
    };
  }

  Schema parsed_ = arrow::schema({});
  std::map<std::string, TypeGuess> guesses_;
  Schema schema_;
};

}  // namespace

std::unique_ptr<TableFormat> json_format() { return std::make_unique<JsonTable>(); }

}  // namespace tidemill::io
