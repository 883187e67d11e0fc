#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "events/store.h"
#include "features/feature_set.h"

namespace tidemill::features {

// Some of a stream, not yet validated.
struct Messages {
  // A sequence of offsets. Delta's `txn` action of this name says how much of it a table has.
  struct Lane {
    std::string name;
    // The last offset that was read, whether or not it had a message for the set.
    int64_t through = -1;
    // Of Kafka.
    std::optional<int32_t> partition;
  };

  struct Message {
    std::string_view payload;
    size_t lane = 0;
    int64_t offset = 0;
    // In microseconds.
    int64_t arrived = 0;
    int64_t arrival_number = 0;
  };

  std::vector<Lane> lanes;
  // In order within each lane.
  std::vector<Message> list;
  // As for convert().
  bool from_text = false;
  // Whether it has reached what was the end at some time since the stream was opened.
  bool caught_up = true;
  // Holds the payloads.
  events::Events memory;

  std::string origin(const Message& message) const {
    return fmt::format("{} at {}", lanes[message.lane].name, message.offset);
  }
};

// Where a set's rows keep coming from. Not thread-safe.
class Stream {
 public:
  // Gives the last offset of a lane that the table has, if any.
  using Marks = std::function<std::optional<int64_t>(const std::string& lane)>;

  virtual ~Stream() = default;

  // What follows the marks or the last read. It may take `time` to gather them.
  virtual Messages read(const Marks& marks, std::chrono::milliseconds time, Progress& progress) = 0;
  // The table now has these.
  virtual void release(const Messages& messages) = 0;
};

// `settings` are librdkafka's. Streams with one `table`, which is Delta's id, share the partitions.
std::unique_ptr<Stream> open_kafka(const FeatureSet& set, const std::string& table,
                                   const std::map<std::string, std::string>& settings);

int kafka_partitions(const std::string& servers, const std::string& topic,
                     const std::map<std::string, std::string>& settings);

// From now on the cleaner spares the events that the table lacks.
std::unique_ptr<Stream> open_events(const FeatureSet& set, const std::string& table,
                                    std::shared_ptr<events::Store> store,
                                    const Stream::Marks& marks);
// Ends that.
void close_events(const FeatureSet& set, const std::string& table, events::Store& store);

}  // namespace tidemill::features
