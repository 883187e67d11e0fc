#pragma once

#include <optional>
#include <string>

#include "base/progress.h"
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

  // Waits up to `patience` for another to end.
  Archive(Database& database, const std::string& app, int64_t patience, Progress& progress);
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  ~Archive();

  // Sets how long the cleans so far are kept.
  void keep_for(int64_t duration);
  // Drops the cleans whose time is up, as far as the first whose time is not: undoing that one
  // needs all after it. Ages also go by `given_now`, if both have one.
  void expire(std::optional<int64_t> given_now);

  // Starts a clean, or goes on with one that was cut short.
  void start_clean(bool compresses, std::optional<int64_t> given_now, int64_t keep);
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
