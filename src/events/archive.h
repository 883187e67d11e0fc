#pragma once

#include <optional>
#include <string>

#include "events/segment.h"
#include "events/store.h"

namespace tidemill::events {

// What an app's cleans have removed, as a stack of steps for each clean. While it lives, no other
// process or thread may clean the app or undo.
class Archive {
 public:
  struct Step {
    int64_t log = 0;
    Events events;
  };

  Archive(Database& database, const std::string& app);
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  ~Archive();

  // Drops the cleans that are `keep` old. Ages go by `given_now` if both have one.
  void expire(int64_t keep, std::optional<int64_t> given_now);

  // Starts a clean, or goes on with one that was cut short.
  void start_clean(bool compresses, std::optional<int64_t> given_now);
  // Returns the time of the latest clean, having marked it as unfinished. Fails if there is none.
  int64_t start_undo();
  // A clean that has no steps is forgotten.
  void finish();

  // These two belong in the transaction that changes the log. History is whole from `whole_from`.
  void push(int64_t log, int64_t first_number, std::string_view body, int64_t whole_from);
  std::optional<Step> pop();

  // Whether summaries and the events that they stand for may both be in the app's logs.
  static bool is_compressing(Database& database, int64_t app);

 private:
  Database& database_;
  std::string name_;
  int64_t app_;
  int64_t clean_ = 0;
};

}  // namespace tidemill::events
