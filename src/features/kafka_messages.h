#pragma once

#include <arrow/type_fwd.h>

#include <map>

#include "features/stream.h"

namespace tidemill::features {

std::string kafka_lane(std::string_view topic, int32_t partition);

// Gathers a topic's messages, from whichever client has read them.
class KafkaMessages {
 public:
  explicit KafkaMessages(std::string topic) : topic_(std::move(topic)) {}

  // `time` is in milliseconds.
  void add(int32_t partition, int64_t offset, int64_t time, std::string_view payload);
  // With the columns partition, offset, timestamp and value, as Spark has them.
  void add(const arrow::RecordBatch& rows);

  Messages messages;

 private:
  std::string topic_;
  std::map<int32_t, size_t> lanes_;
};

}  // namespace tidemill::features
