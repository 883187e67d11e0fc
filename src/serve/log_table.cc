#include "serve/log_table.h"

#include <arrow/record_batch.h>

#include "base/arrow_status.h"
#include "base/text.h"
#include "model/log_columns.h"

namespace tidemill::serve {
namespace {

constexpr std::string_view kContext = "the log";

void add_cells(TextCells cells, int64_t rows, arrow::StringBuilder& out) {
  const int64_t step = std::cmp_equal(cells.size(), rows) ? 1 : 0;
  int64_t bytes = 0;
  for (int64_t row = 0; row < rows; ++row) bytes += std::ssize(cells[row * step]);
  check(out.Reserve(rows), kContext);
  check(out.ReserveData(bytes), kContext);
  for (int64_t row = 0; row < rows; ++row) {
    const std::string_view text = cells[row * step];
    // An escape in JSON can spell half a character, which no reader of Parquet would accept.
    const bool usable =
        !text.empty() && (text.find('\xED') == std::string_view::npos || is_utf8(text));
    usable ? out.UnsafeAppend(text) : out.UnsafeAppendNull();
  }
}

}  // namespace

LogTable::LogTable(std::vector<std::string> columns)
    : columns_(std::move(columns)),
      times_(arrow::timestamp(arrow::TimeUnit::MICRO, "UTC"), arrow::default_memory_pool()),
      features_(columns_.size()) {}

void LogTable::add(const ScoredRows& rows, int64_t unix_microseconds) {
  const int64_t count = std::ssize(rows.scores);
  std::vector<int32_t> ranks(count);
  for (int32_t rank = 0; const uint32_t row : rows.ranking) ranks[row] = ++rank;
  for (int64_t row = 0; const ScoredRows::Request& request : rows.requests) {
    for (int32_t position = 0; position < request.rows; ++position, ++row) {
      check(ids_.Append(request.id) & positions_.Append(position) &
                times_.Append(unix_microseconds) & versions_.Append(rows.model->version) &
                scores_.Append(rows.scores[row]) &
                (ranks[row] > 0 ? ranks_.Append(ranks[row]) : ranks_.AppendNull()),
            kContext);
    }
  }
  for (size_t c = 0; c < columns_.size(); ++c) {
    add_cells(rows.columns[c], count, features_[c]);
  }
}

std::shared_ptr<arrow::RecordBatch> LogTable::finish() {
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  const auto add = [&](const std::string& name, arrow::ArrayBuilder& builder) {
    arrays.push_back(unwrap(builder.Finish(), kContext));
    fields.push_back(arrow::field(name, arrays.back()->type()));
  };
  const std::array<arrow::ArrayBuilder*, model::kLogColumns.size()> own = {
      &ids_, &positions_, &times_, &versions_, &scores_, &ranks_};
  for (size_t i = 0; i < own.size(); ++i) {
    std::string name(model::kLogColumns.at(i));
    while (contains_ignoring_case(columns_, name)) name.insert(0, model::kLogPrefix);
    add(name, *own.at(i));
  }
  for (size_t c = 0; c < columns_.size(); ++c) add(columns_[c], features_[c]);
  return arrow::RecordBatch::Make(arrow::schema(fields), arrays.front()->length(), arrays);
}

}  // namespace tidemill::serve
