#include "base/parallel.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <fstream>
#include <future>
#include <mutex>
#include <utility>
#include <vector>

#include "base/error.h"

namespace tidemill {
namespace {

// Where workers reach the thread that started them.
struct Desk {
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<std::packaged_task<void()>> errands;
  int finished = 0;
};

thread_local Desk* starters_desk = nullptr;

}  // namespace

int available_cores() {
  cpu_set_t allowed;
  int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  double quota = 0;
  double period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period) {
    cores = std::min(cores, static_cast<int>(std::ceil(quota / period)));
  }
  return std::max(cores, 1);
}

size_t available_memory() {
  const size_t machine = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  size_t limit = 0;
  return std::ifstream("/sys/fs/cgroup/memory.max") >> limit ? std::min(limit, machine) : machine;
}

int thread_count(int requested) {
  constexpr int kMost = 1024;
  if (requested < 0 || requested > kMost) {
    fail("threads must be from 1 to {}, or 0 for every core, not {}", kMost, requested);
  }
  return requested == 0 ? available_cores() : requested;
}

void run_workers(int threads, const std::function<void(int)>& work,
                 const std::function<void()>& on_wait) {
  constexpr std::chrono::milliseconds kPause(100);
  Desk desk;
  std::vector<std::future<void>> workers;
  workers.reserve(threads);
  for (int i = 0; i < threads; ++i) {
    workers.push_back(std::async(std::launch::async, [&, i] {
      starters_desk = &desk;
      work(i);
      const std::scoped_lock lock(desk.mutex);
      ++desk.finished;
      desk.changed.notify_one();
    }));
  }
  auto due = std::chrono::steady_clock::now() + kPause;
  for (;;) {
    std::unique_lock lock(desk.mutex);
    desk.changed.wait_until(lock, due,
                            [&] { return desk.finished == threads || !desk.errands.empty(); });
    if (desk.finished == threads) return;
    auto errands = std::exchange(desk.errands, {});
    lock.unlock();
    for (auto& errand : errands) errand();
    if (std::chrono::steady_clock::now() < due) continue;
    if (on_wait) on_wait();
    due = std::chrono::steady_clock::now() + kPause;
  }
}

void on_starting_thread(const std::function<void()>& errand) {
  // Kept out of the task, so that only the waiting thread owns it.
  std::exception_ptr failure;
  std::packaged_task<void()> task([&] {
    try {
      errand();
    } catch (...) {
      failure = std::current_exception();
    }
  });
  std::future<void> done = task.get_future();
  if (starters_desk == nullptr) {
    task();
  } else {
    const std::scoped_lock lock(starters_desk->mutex);
    starters_desk->errands.push_back(std::move(task));
    starters_desk->changed.notify_one();
  }
  done.get();
  if (failure) std::rethrow_exception(failure);
}

void TaskList::work() noexcept {
  try {
    for (size_t index = 0; (index = next_++) < count_;) task_(index);
  } catch (...) {
    next_ = count_;
    std::call_once(failed_, [&] { failure_ = std::current_exception(); });
  }
}

void TaskList::throw_failure() const {
  if (failure_) std::rethrow_exception(failure_);
}

void parallel_for(size_t count, int threads, const std::function<void(size_t)>& task) {
  TaskList tasks(count, task);
  run_workers(static_cast<int>(std::min<size_t>(threads, count)), [&](int) { tasks.work(); });
  tasks.throw_failure();
}

}  // namespace tidemill
