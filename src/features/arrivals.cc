#include "features/arrivals.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>

#include <chrono>

#include "base/times.h"
#include "expr/arrays.h"
#include "expr/kernels.h"

namespace tidemill::features {
namespace {

expr::Array of_valid_rows(const Checked& checked, const std::vector<int64_t>& all, ValueType type) {
  const int64_t count = checked.rows->num_rows();
  const expr::Values<int64_t> values(count);
  auto rejected = checked.rejected.begin();
  for (int64_t row = 0, kept = 0; kept < count; ++row) {
    if (rejected != checked.rejected.end() && rejected->row == row) {
      ++rejected;
    } else {
      values[kept++] = all[row];
    }
  }
  return arrow::MakeArray(arrow::ArrayData::Make(type.arrow(), count, {nullptr, values.buffer()}));
}

}  // namespace

int64_t first_arrival_number() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

Validator::Rules rules_of(const FeatureSet& set, int64_t max_ahead) {
  return {set.row_fields(), set.project, set.name, 1000 * (time_now() + max_ahead)};
}

std::shared_ptr<arrow::Schema> table_schema(const FeatureSet& set) {
  std::vector<Field> fields = set.row_fields();
  fields.push_back({kArrival, {ValueType::Item::kInt64}});
  return schema_of(fields);
}

Rows stored_rows(const FeatureSet& set, const Arrivals& arrivals) {
  const Checked& checked = arrivals.checked;
  arrow::ArrayVector columns = checked.rows->columns();
  const expr::Array known = arrivals.times.empty() ? checked.rows->GetColumnByName(kEventTime)
                                                   : of_valid_rows(checked, arrivals.times, kTime);
  columns.back() = expr::call("coalesce", {columns.back(), known}).make_array();
  columns.push_back(of_valid_rows(checked, arrivals.numbers, {ValueType::Item::kInt64}));
  return arrow::RecordBatch::Make(table_schema(set), checked.rows->num_rows(), std::move(columns));
}

}  // namespace tidemill::features
