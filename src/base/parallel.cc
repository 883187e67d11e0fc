#include "base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <exception>
#include <fstream>
#include <future>
#include <mutex>
#include <vector>

#include "base/error.h"

namespace tidemill {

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

int thread_count(int requested) {
  constexpr int kMost = 1024;
  if (requested < 0 || requested > kMost) {
    fail("threads must be from 1 to {}, or 0 for every core, not {}", kMost, requested);
  }
  return requested == 0 ? available_cores() : requested;
}

void run_workers(int threads, const std::function<void(int)>& work,
                 const std::function<void()>& on_wait) {
  std::vector<std::future<void>> workers;
  workers.reserve(threads);
  for (int i = 0; i < threads; ++i) workers.push_back(std::async(std::launch::async, work, i));
  for (const auto& worker : workers) {
    while (worker.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
      if (on_wait) on_wait();
    }
  }
}

void parallel_for(size_t count, int threads, const std::function<void(size_t)>& task) {
  std::atomic<size_t> next = 0;
  std::once_flag failed;
  std::exception_ptr failure;
  run_workers(static_cast<int>(std::min<size_t>(threads, count)), [&](int) {
    try {
      for (size_t index = 0; (index = next++) < count;) task(index);
    } catch (...) {
      next = count;
      std::call_once(failed, [&] { failure = std::current_exception(); });
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace tidemill
