#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <set>

namespace tidemill {

// Lets numbered jobs, which run on several threads, through a stage in order. Every ticket from 0
// on must leave exactly once, whether or not it entered. Thread-safe.
class Turnstile {
 public:
  // Waits until every ticket up to `ticket - window` has left: a window of 1 is strict order.
  void enter(int64_t ticket, int window = 1);
  void leave(int64_t ticket);

 private:
  std::atomic<int64_t> first_not_left_ = 0;
  std::set<int64_t> left_early_;
  std::mutex mutex_;
  std::condition_variable advanced_;
};

}  // namespace tidemill
