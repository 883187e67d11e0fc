#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "base/progress.h"
#include "base/team.h"
#include "model/batcher.h"

namespace tidemill::model {

// One pass over data in minibatches, which are made ahead of their turn. One thread takes them.
//
// Threads of the feed's own make them meanwhile. But where a `crowd` of threads trains on every
// core, one more would make them all wait for whichever it displaced. So unless the source may keep
// a reader waiting, the crowd itself makes many batches at a time, between steps.
class Feed {
 public:
  // `threads` are those of the whole job.
  Feed(std::unique_ptr<io::Source> source, Inputs inputs, const BatchSettings& settings,
       int threads, std::optional<Team> crowd = std::nullopt);
  ~Feed();

  // Null at the end. A failure is thrown in its turn. While this waits it calls `on_wait` ten times
  // a second, which stops the wait by throwing.
  std::shared_ptr<Minibatch> next(const std::function<void()>& on_wait);
  uint64_t rows_read() const { return batcher_.rows_read(); }
  // By the batches that have been taken.
  void show(Progress& progress, std::string_view detail);

 private:
  void read_in_crowd(const Team& crowd);
  // With the mutex held.
  bool holds_less_than(size_t values) const { return queue_.size() < 2 || queued_values_ < values; }
  void finish();
  void push(std::shared_ptr<Minibatch> batch);

  std::unique_ptr<io::Source> source_;
  int threads_;
  std::optional<Team> crowd_;
  Batcher batcher_;
  io::Scan scan_;

  std::mutex mutex_;
  std::condition_variable filled_;
  std::condition_variable drained_;
  std::deque<std::shared_ptr<Minibatch>> queue_;
  size_t queued_values_ = 0;
  uint64_t made_ = 0;
  bool ended_ = false;
  std::atomic<bool> abandoned_ = false;
  std::exception_ptr failure_;
  std::jthread reader_;
};

}  // namespace tidemill::model
