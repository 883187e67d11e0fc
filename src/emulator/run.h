#pragma once

#include <deque>

#include "emulator/task.h"

namespace tidemill::emulator {

// What a run needs of the emulator.
struct Site {
  std::string python;
  std::string folder;
  Secrets secrets;
  int64_t last_id = 0;

  std::string folder_of(int64_t attempt) const { return fmt::format("{}/{}", folder, attempt); }
};

// One run of a task, through all of its attempts. Not thread-safe.
class Run {
 public:
  // `job` is 0 for a submitted run, which is never retried.
  Run(int64_t id, int64_t job, const Json& settings);

  int64_t job() const { return job_; }
  bool is_over() const { return state_ == State::kOver; }
  bool is_queued() const { return state_ == State::kQueued; }
  bool has_attempt(int64_t id) const;

  void admit() { state_ = State::kPending; }
  void skip() { end("SKIPPED", "the job has as many runs as it may"); }
  // It takes effect at a later advance().
  void cancel() { is_cancelled_ = true; }
  // Starts, retries and ends it as is due.
  void advance(Site& site);
  void remove_files(const Site& site) const;

  Json described() const;
  Json output_of(int64_t attempt, const Site& site) const;

 private:
  enum class State : uint8_t { kQueued, kPending, kRunning, kWaiting, kOver };
  struct Outcome {
    // As a result_state, or SKIPPED or INTERNAL_ERROR. Empty until the end.
    std::string result;
    std::string message;
    int64_t started = 0;
    int64_t ended = 0;
  };
  struct Attempt {
    int64_t id = 0;
    int64_t number = 0;
    Outcome outcome;
  };

  void start_attempt(Site& site);
  void watch_attempt(bool is_overdue);
  void end_attempt(const std::string& result, const std::string& message, bool may_retry);
  void end(const std::string& result, const std::string& message);
  Json described(const Outcome& outcome) const;
  Json described(const Attempt& attempt) const;

  int64_t id_;
  int64_t job_;
  std::string name_;
  int64_t timeout_seconds_;
  Task task_;
  State state_ = State::kQueued;
  Outcome outcome_;
  bool is_cancelled_ = false;
  bool is_timed_out_ = false;
  // The latest ones.
  std::deque<Attempt> attempts_;
  std::unique_ptr<Process> process_;
};

}  // namespace tidemill::emulator
