#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "events/apps.h"
#include "events/event_reader.h"
#include "events/id_index.h"

namespace tidemill::serve {

// The events of one request.
struct Submission {
  enum class Outcome : uint8_t { kStored, kWrongKey, kRefused, kFailed };

  std::string key;
  std::string channel;
  events::EventReader reader;
  // Why none of it can be stored, if so.
  std::string refusal;

  // The committer sets the rest.
  Outcome outcome = Outcome::kFailed;
  int64_t app = 0;
  // For each event: 201, 400 or 403.
  std::vector<int> statuses;
};

// Stores all that came during one commit with the next, so that they share its wait for the disk.
// Keys are checked in the same transaction. Thread-safe.
class EventCommitter {
 public:
  explicit EventCommitter(events::Store& store);

  // `done` is called on the committer's thread, once what is stored is durable.
  void submit(std::shared_ptr<Submission> submission, std::function<void()> done);
  // Whether the latest commit that had something to write failed.
  bool is_failing() const { return failing_; }

 private:
  struct Waiting {
    std::shared_ptr<Submission> submission;
    std::function<void()> done;
  };

  void run(const std::stop_token& stop);
  void commit(const std::vector<Waiting>& group);

  events::Store& store_;
  events::IdIndexes ids_;
  std::atomic<bool> failing_ = false;
  std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::vector<Waiting> waiting_;
  std::jthread thread_;
};

}  // namespace tidemill::serve
