#include "io/table_reader.h"

#include <arrow/array/array_base.h>
#include <arrow/array/util.h>
#include <arrow/compute/cast.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/util/uri.h>

#include <algorithm>
#include <map>

#include "base/arrow_status.h"
#include "base/text.h"

namespace tidemill::io {
namespace {

using Array = std::shared_ptr<arrow::Array>;

// For each name, an array of one text.
std::vector<std::pair<std::string, Array>> partition_values(std::string_view folders) {
  std::vector<std::pair<std::string, Array>> values;
  for (const std::string_view folder : split(folders, '/')) {
    const size_t equals = folder.find('=');
    if (equals == std::string_view::npos) continue;
    arrow::StringViewScalar text(arrow::util::UriUnescape(folder.substr(equals + 1)));
    text.is_valid = text.view() != "__HIVE_DEFAULT_PARTITION__";
    values.emplace_back(folder.substr(0, equals),
                        unwrap(arrow::MakeArrayFromScalar(text, 1), folder));
  }
  return values;
}

class TableReader final : public arrow::RecordBatchReader {
 public:
  TableReader(TableFiles table, std::unique_ptr<TableFormat> format,
              const std::vector<std::string>& wanted)
      : table_(std::move(table)), format_(std::move(format)) {
    std::vector<std::string> names;
    std::map<std::string, TypeGuess> guesses;
    for (const InputFile& file : table_.files) {
      format_->survey(file);
      for (const auto& [name, text] : partition_values(table_.partition(file))) {
        if (!guesses.contains(name)) names.push_back(name);
        guesses[name].see(*text, false);
      }
    }
    arrow::FieldVector fields = format_->settle()->fields();
    if (fields.empty()) fail("{} has no columns", table_.name);
    for (const std::string& name : names) {
      if (std::ranges::any_of(fields, [&](const auto& f) { return f->name() == name; })) continue;
      fields.push_back(arrow::field(name, (partitions_[name] = guesses[name].result()).type));
    }
    schema_ = arrow::schema(fields);
    if (wanted.empty()) return;
    const Batch all{unwrap(arrow::RecordBatch::MakeEmpty(schema_), table_.name),
                    std::make_shared<Origin>(Origin{table_.name, schema_->field_names()})};
    fields.clear();
    for (const std::string& name : wanted) {
      const auto& columns = all.rows->columns();
      fields.push_back(
          schema_->field(std::ranges::find(columns, all.column(name)) - columns.begin()));
    }
    schema_ = arrow::schema(std::move(fields));
  }

  std::shared_ptr<arrow::Schema> schema() const override { return schema_; }

  arrow::Status ReadNext(Rows* rows) override {
    try {
      for (*rows = nullptr; file_ < table_.files.size(); ++file_, next_ = nullptr) {
        if (!next_) next_ = format_->open(table_.files[file_]);
        if (const Rows read = next_()) {
          *rows = conformed(*read, table_.files[file_]);
          break;
        }
      }
    } catch (const std::exception& error) {
      return arrow::Status::Invalid(error.what());
    }
    return arrow::Status::OK();
  }

 private:
  Rows conformed(const arrow::RecordBatch& rows, const InputFile& file) const {
    const std::string& source = file.location.name();
    std::map<std::string, Array> constants;
    for (const auto& [name, text] : partition_values(table_.partition(file))) {
      if (!partitions_.contains(name)) continue;
      const auto value = unwrap(partitions_.at(name).convert(*text, false)->GetScalar(0), source);
      constants[name] = unwrap(arrow::MakeArrayFromScalar(*value, rows.num_rows()), source);
    }
    arrow::ArrayVector columns;
    for (const auto& field : schema_->fields()) {
      if (rows.schema()->GetAllFieldIndices(field->name()).size() > 1) {
        fail("{} has two columns named {}", source, quote(field->name()));
      }
      Array values = rows.GetColumnByName(field->name());
      if (!values) values = constants[field->name()];
      columns.push_back(unwrap(values ? arrow::compute::Cast(*values, field->type())
                                      : arrow::MakeArrayOfNull(field->type(), rows.num_rows()),
                               fmt::format("{}, column {}", source, quote(field->name()))));
    }
    return arrow::RecordBatch::Make(schema_, rows.num_rows(), std::move(columns));
  }

  TableFiles table_;
  std::unique_ptr<TableFormat> format_;
  std::map<std::string, CellType> partitions_;
  std::shared_ptr<arrow::Schema> schema_;
  size_t file_ = 0;
  NextRows next_;
};

}  // namespace

std::shared_ptr<arrow::RecordBatchReader> read_table(TableFiles files,
                                                     std::unique_ptr<TableFormat> format,
                                                     const std::vector<std::string>& columns) {
  return std::make_shared<TableReader>(std::move(files), std::move(format), columns);
}

}  // namespace tidemill::io
