#include "features/part_files.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>

#include <nlohmann/json.hpp>

#include "base/arrow_status.h"
#include "base/times.h"

namespace tidemill::features {
namespace {

// Before compression. A writer holds up to a file in memory.
constexpr int64_t kFileBytes = 128 << 20;

}  // namespace

void PartFiles::write(const std::shared_ptr<arrow::RecordBatch>& rows) {
  if (rows->num_rows() == 0) return;
  if (!open_.writer) {
    open_.name = fmt::format("part-{}.parquet", events::hexadecimal(events::random_bytes(16)));
    open_.writer = io::TableWriter::open(folder_.child(open_.name), rows->schema());
  }
  open_.writer->prepare(rows)();
  const std::span times(rows->GetColumnByName(time_)->data()->GetValues<int64_t>(1),
                        rows->num_rows());
  open_.earliest = std::min(open_.earliest, std::ranges::min(times));
  open_.latest = std::max(open_.latest, std::ranges::max(times));
  open_.rows += rows->num_rows();
  open_.bytes += unwrap(arrow::util::ReferencedBufferSize(*rows), open_.name);
  if (open_.bytes >= kFileBytes) close();
}

void PartFiles::close() {
  if (!open_.writer) return;
  std::exchange(open_.writer, nullptr)->commit();
  closed_.push_back(std::exchange(open_, {}));
}

Json PartFiles::finish() {
  close();
  Json files = Json::array();
  for (const File& file : closed_) {
    // Statistics are in milliseconds. These are rounded outwards, so no reader skips a row.
    const Json stats = {
        {"numRecords", file.rows},
        {"minValues", {{time_, time_text(file.earliest / 1000 - (file.earliest < 0 ? 1 : 0))}}},
        {"maxValues", {{time_, time_text((file.latest + 999) / 1000)}}},
        {"nullCount", {{time_, 0}}}};
    files.push_back({{"path", file.name},
                     {"size", folder_.child(file.name).info().size},
                     {"stats", stats.dump()}});
  }
  return files;
}

}  // namespace tidemill::features
