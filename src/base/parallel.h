#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <functional>
#include <mutex>

namespace tidemill {

// The cores that this process may use, given its affinity and its container's CPU quota.
int available_cores();

// The bytes of memory that this process may use, given its container's limit.
size_t available_memory();

// `requested`, or every available core for 0.
int thread_count(int requested);

// Runs `work(worker)` on `threads` new threads and waits for them, calling `on_wait` on the calling
// thread ten times a second. Neither may throw.
void run_workers(int threads, const std::function<void(int)>& work,
                 const std::function<void()>& on_wait = {});

// From a thread of run_workers(), has the thread that started it run `errand`, and waits. Code that
// is not ours may count on that thread's settings. From any other thread, runs it there.
void on_starting_thread(const std::function<void()>& errand);

// Tasks that any number of threads take in turn. After a failure no more are started.
class TaskList {
 public:
  TaskList(size_t count, const std::function<void(size_t)>& task) : count_(count), task_(task) {}

  void work() noexcept;
  void throw_failure() const;

 private:
  size_t count_;
  const std::function<void(size_t)>& task_;
  std::atomic<size_t> next_ = 0;
  std::once_flag failed_;
  std::exception_ptr failure_;
};

// Runs `task` for each index below `count`, and rethrows the first failure.
void parallel_for(size_t count, int threads, const std::function<void(size_t)>& task);

}  // namespace tidemill
