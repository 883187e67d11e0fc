#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>

#include <numeric>

#include "base/arrow_status.h"
#include "base/text.h"
#include "io/parquet_column.h"
#include "io/parquet_source.h"
#include "io/table_file.h"

namespace tidemill::io {
namespace {

class ParquetTable final : public TableFormat {
 public:
  explicit ParquetTable(std::vector<std::string> wanted) : wanted_(std::move(wanted)) {}

  void survey(const InputFile& file) override {
    if (file.discovered && file.info.size == 0) return;
    const auto reader = open_parquet_file(file.location);
    arrow::FieldVector fields;
    // Another file may lack any of them.
    for (const auto& each : reader->manifest().schema_fields) {
      fields.push_back(each.field->WithNullable(true));
    }
    schema_ = widened(schema_, arrow::schema(std::move(fields)), file.location.name());
  }

  std::shared_ptr<arrow::Schema> settle() override { return schema_ ? schema_ : arrow::schema({}); }

  NextRows open(const InputFile& file) const override {
    if (file.info.size == 0) return [] { return nullptr; };
    const std::shared_ptr reader = open_parquet_file(file.location);
    reader->set_use_threads(true);
    std::vector<int> groups(reader->num_row_groups());
    std::iota(groups.begin(), groups.end(), 0);
    std::vector<int> leaves;
    for (const auto& each : reader->manifest().schema_fields) {
      if (wanted_.empty() || contains_ignoring_case(wanted_, each.field->name())) {
        add_leaves(each, leaves);
      }
    }
    const std::string& name = file.location.name();
    const std::shared_ptr rows = unwrap(reader->GetRecordBatchReader(groups, leaves), name);
    // The rows are destroyed before their file.
    return [both = std::pair(reader, rows), name] { return unwrap(both.second->Next(), name); };
  }

 private:
  std::vector<std::string> wanted_;
  std::shared_ptr<arrow::Schema> schema_;
};

}  // namespace

std::unique_ptr<TableFormat> parquet_format(std::vector<std::string> columns) {
  return std::make_unique<ParquetTable>(std::move(columns));
}

}  // namespace tidemill::io
