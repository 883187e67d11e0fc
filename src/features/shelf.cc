#include "features/shelf.h"

#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/api.h>
#include <arrow/table.h>
#include <arrow/util/byte_size.h>

#include <numeric>

#include "base/arrow_status.h"
#include "expr/kernels.h"
#include "expr/take.h"
#include "expr/tasks.h"

namespace tidemill::features {
namespace {

constexpr const char* kContext = "rows in a temporary file";

// A whole stream, since each may have dictionaries of its own.
std::string serialized(const arrow::RecordBatch& rows) {
  const auto sink = unwrap(arrow::io::BufferOutputStream::Create(), kContext);
  const auto writer = unwrap(arrow::ipc::MakeStreamWriter(sink, rows.schema()), kContext);
  check(writer->WriteRecordBatch(rows), kContext);
  check(writer->Close(), kContext);
  return unwrap(sink->Finish(), kContext)->ToString();
}

}  // namespace

Rows unpacked(std::string_view bytes) {
  const std::shared_ptr<arrow::Buffer> copy =
      unwrap(arrow::AllocateBuffer(std::ssize(bytes)), kContext);
  std::ranges::copy(bytes, copy->mutable_data_as<char>());
  const auto reader = unwrap(
      arrow::ipc::RecordBatchStreamReader::Open(std::make_shared<arrow::io::BufferReader>(copy)),
      kContext);
  return unwrap(reader->Next(), kContext);
}

void Shelf::add(const Rows& rows) {
  if (rows->num_rows() == 0) return;
  held_.push_back(rows);
  held_bytes_ += working_bytes(*rows);
  // Once the rows go to disk anyway, holding many gains nothing.
  if (held_bytes_ > (spilled_ ? std::min<int64_t>(most_bytes_, 64 << 20) : most_bytes_)) spill();
}

void Shelf::spill() {
  spilled_ = true;
  if (held_.empty()) return;
  const Rows rows = one_batch(table_of(std::exchange(held_, {})));
  held_bytes_ = 0;
  std::vector<uint32_t> parts(rows->num_rows());
  deal_(*rows, parts);
  std::vector<uint32_t> starts(spill_.size() + 2);
  for (const uint32_t part : parts) ++starts[part + 2];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<uint32_t> order(parts.size());
  for (uint32_t row = 0; row < parts.size(); ++row) order[starts[parts[row] + 1]++] = row;
  std::vector<std::string> records(spill_.size());
  expr::for_each_task(records.size(), [&](size_t part) {
    const auto own = std::span(order).subspan(starts[part], starts[part + 1] - starts[part]);
    if (own.empty()) return;
    const Rows taken = take(*rows, own);
    bytes_[part] += working_bytes(*taken);
    records[part] = serialized(*taken);
  });
  if (!send_) return spill_.add(records);
  for (size_t part = 0; part < records.size(); ++part) {
    if (!records[part].empty()) send_(part, records[part]);
  }
}

Table Shelf::held() const { return held_.empty() ? nullptr : table_of(held_); }

void Shelf::read(size_t part, const std::function<void(const Table&)>& each) const {
  if (!spilled_) {
    if (!held_.empty()) each(held());
    return;
  }
  std::vector<Rows> batches;
  int64_t bytes = 0;
  // The spill holds nothing in memory, so each call has one record.
  spill_.read(part, [&](std::string_view record) {
    if (record.empty()) return;
    const Rows rows = unpacked(record);
    if (!batches.empty() && bytes + working_bytes(*rows) > most_bytes_) {
      each(table_of(std::exchange(batches, {})));
      bytes = 0;
    }
    bytes += working_bytes(*batches.emplace_back(rows));
  });
  if (!batches.empty()) each(table_of(batches));
}

int64_t working_bytes(const arrow::RecordBatch& rows) {
  constexpr int64_t kForEachRow = 32;
  return arrow::util::ReferencedBufferSize(rows).ValueOr(arrow::util::TotalBufferSize(rows)) +
         kForEachRow * rows.num_rows();
}

Rows with_column(const Rows& rows, const std::string& name, const expr::Array& values) {
  return unwrap(rows->AddColumn(rows->num_columns(), name, values), name);
}

Rows without_views(Rows rows, bool empty_is_null) {
  for (int i = 0; i < rows->num_columns(); ++i) {
    const arrow::Type::type id = rows->column(i)->type_id();
    if (!arrow::is_binary_view_like(id)) continue;
    const auto type = id == arrow::Type::STRING_VIEW ? arrow::large_utf8() : arrow::large_binary();
    arrow::Datum values = expr::convert(rows->column(i), type);
    if (empty_is_null) {
      const arrow::Datum is_empty = expr::call("equal", {values, arrow::Datum(std::string())});
      values = expr::call("if_else", {is_empty, arrow::MakeNullScalar(type), values});
    }
    rows = unwrap(rows->SetColumn(i, rows->schema()->field(i)->WithType(type), values.make_array()),
                  "a column");
  }
  return rows;
}

Table table_of(const std::vector<Rows>& batches) {
  return unwrap(arrow::Table::FromRecordBatches(batches), "rows");
}

Rows one_batch(const Table& table) { return unwrap(table->CombineChunksToBatch(), "rows"); }

Rows take(const arrow::RecordBatch& rows, std::span<const uint32_t> places) {
  arrow::ArrayVector columns;
  for (const auto& column : rows.columns()) columns.push_back(expr::take_rows(column, places));
  return arrow::RecordBatch::Make(rows.schema(), std::ssize(places), std::move(columns));
}

}  // namespace tidemill::features
