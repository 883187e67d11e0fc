#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "io/source.h"
#include "model/minibatch.h"

namespace tidemill::model {

constexpr uint32_t kMaxBatchSize = 1 << 24;

struct FeedSettings {
  uint32_t batch_size = 0;
  // Both may be empty.
  std::string label;
  std::string weight;
  bool shuffle = false;
  double negative_rate = 1;
  uint64_t seed = 0;
  // The number of the first row, over all passes.
  uint64_t first_row = 0;
  // Of the whole job. The feed takes a share.
  int threads = 1;
};

// One pass over data in minibatches, which other threads read, key and de-duplicate ahead of their
// turn. Each path that the user gave ends a batch, so that training on two in one run equals
// training on them in two runs. One thread takes the batches.
class Feed {
 public:
  Feed(std::unique_ptr<io::Source> source, Inputs inputs, FeedSettings settings);
  ~Feed();

  // Null at the end. A failure is thrown in its turn. While this waits it calls `on_wait` ten times
  // a second, which stops the wait by throwing.
  std::shared_ptr<Minibatch> next(const std::function<void()>& on_wait);
  // Before any were dropped.
  uint64_t rows_read() const { return rows_read_; }
  std::optional<double> fraction() const;

 private:
  void read_all();
  void push(std::shared_ptr<Minibatch> batch);

  std::unique_ptr<io::Source> source_;
  std::shared_ptr<const Inputs> inputs_;
  FeedSettings settings_;
  std::atomic<uint64_t> rows_read_ = 0;
  std::atomic<double> fraction_ = -1;

  std::mutex mutex_;
  std::condition_variable filled_;
  std::condition_variable drained_;
  std::deque<std::shared_ptr<Minibatch>> queue_;
  size_t capacity_;
  bool ended_ = false;
  std::atomic<bool> abandoned_ = false;
  std::exception_ptr failure_;
  std::thread reader_;
};

}  // namespace tidemill::model
