#include "features/kafka_messages.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>

#include "base/times.h"
#include "expr/kernels.h"

namespace tidemill::features {

std::string kafka_lane(std::string_view topic, int32_t partition) {
  return fmt::format("kafka/{}/{}", topic, partition);
}

void KafkaMessages::add(int32_t partition, int64_t offset, int64_t time, std::string_view payload) {
  const auto [found, is_new] = lanes_.try_emplace(partition, lanes_.size());
  const size_t lane = found->second;
  if (is_new) messages.lanes.push_back({kafka_lane(topic_, partition), -1, partition});
  // A partition that was assigned again starts over.
  if (offset <= messages.lanes[lane].through) return;
  messages.lanes[lane].through = offset;
  if (time <= 0 || time > -kEarliestTime) time = time_now();
  messages.list.push_back({messages.memory.keep(payload), lane, offset, 1000 * time,
                           offset << 16 | (partition & 0xFFFF)});
}

void KafkaMessages::add(const arrow::RecordBatch& rows) {
  if (rows.num_columns() != 4) fail("Kafka's rows must have four columns");
  const auto column = [&](int at, const expr::Type& type) {
    return expr::convert(rows.column(at), type).make_array();
  };
  const arrow::Int64Array partitions(column(0, arrow::int64())->data());
  const arrow::Int64Array offsets(column(1, arrow::int64())->data());
  const arrow::TimestampArray times(
      column(2, arrow::timestamp(arrow::TimeUnit::MICRO, "UTC"))->data());
  const arrow::LargeBinaryArray values(column(3, arrow::large_binary())->data());
  for (int64_t row = 0; row < rows.num_rows(); ++row) {
    add(static_cast<int32_t>(partitions.Value(row)), offsets.Value(row), times.Value(row) / 1000,
        values.IsNull(row) ? "" : values.GetView(row));
  }
}

}  // namespace tidemill::features
