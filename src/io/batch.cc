#include "io/batch.h"

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace tidemill::io {

int64_t Batch::size() const { return rows->num_rows(); }

std::vector<std::string> Batch::names() const { return rows->schema()->field_names(); }

std::shared_ptr<arrow::Array> Batch::find(const std::string& name) const {
  std::vector<int> found = rows->schema()->GetAllFieldIndices(name);
  if (found.empty()) {
    for (int i = 0; i < rows->num_columns(); ++i) {
      if (equal_ignoring_case(rows->column_name(i), name)) found.push_back(i);
    }
  }
  if (found.size() > 1) fail("{} has {} columns named {}", origin->name, found.size(), quote(name));
  return found.empty() ? nullptr : rows->column(found.front());
}

std::shared_ptr<arrow::Array> Batch::column(const std::string& name) const {
  if (auto found = find(name)) return found;
  if (!origin->fields_vary) fail_missing_column(*origin, name);
  return std::make_shared<arrow::NullArray>(size());
}

std::string Batch::where(int64_t row) const { return origin->name + ", " + position(row); }

void fail_missing_column(const Origin& origin, std::string_view name) {
  const bool has_numbers = std::ranges::any_of(origin.columns, all_digits);
  fail("{} has no column {}; its columns are: {}{}", origin.name, quote(name),
       list_names(origin.columns), has_numbers ? fmt::format("; {}", kNoHeaderHint) : "");
}

}  // namespace tidemill::io
