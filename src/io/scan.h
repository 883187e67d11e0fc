#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>

#include "base/turnstile.h"
#include "io/source.h"

namespace tidemill::io {

// A batch's place in the order of the data, for the stages of its work that must keep that order.
class Turn {
 public:
  static constexpr int kStages = 2;
  struct Shared {
    std::array<Turnstile, kStages> stages;
    std::atomic<int64_t> first_failed = INT64_MAX;
  };

  Turn(Shared& shared, int64_t ticket) : shared_(shared), ticket_(ticket) {}
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

  // Runs `step` as this batch's next stage, once all batches `window` or more places before it have
  // finished that stage. With a window of 1, steps run one at a time.
  void in_order(const std::function<void()>& step, int window = 1);

 private:
  Shared& shared_;
  int64_t ticket_;
  int stage_ = 0;
};

using BatchWork = std::function<void(int worker, const Batch&, Turn&)>;

// What scan() does, for a caller with threads of its own. Thread-safe.
class Scan {
 public:
  Scan(Source& source, BatchWork work) : source_(source), work_(std::move(work)) {}

  // Returns false when there is no more to do.
  bool do_next_piece(int worker);
  // Of the exception that is being handled.
  void record_failure(int64_t ticket);
  std::optional<double> fraction() const;
  // Once all work has stopped.
  void throw_failure() const;

 private:
  void work_on(int worker, const Batch& batch, Turn& turn) const;

  Source& source_;
  BatchWork work_;
  std::mutex source_mutex_;
  int64_t next_ticket_ = 0;
  bool ended_ = false;
  std::atomic<double> fraction_ = -1;
  Turn::Shared shared_;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
};

// Decodes the pieces of `source` on `threads` threads, and calls `work` for each that has rows.
// Meanwhile `on_wait` is called on this thread ten times a second, and stops the scan by throwing.
// Of several failures, the first in the data is thrown. A RowError gains its file and line.
void scan(Source& source, int threads, const BatchWork& work,
          const std::function<void(std::optional<double> fraction)>& on_wait);

}  // namespace tidemill::io
