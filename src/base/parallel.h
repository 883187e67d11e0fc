#pragma once

#include <cstddef>
#include <functional>

namespace tidemill {

// The cores that this process may use, given its affinity and its container's CPU quota.
int available_cores();

// `requested`, or every available core for 0.
int thread_count(int requested);

// Runs `work(worker)` on `threads` new threads and waits for them, calling `on_wait` on the calling
// thread ten times a second. Neither may throw.
void run_workers(int threads, const std::function<void(int)>& work,
                 const std::function<void()>& on_wait = {});

// Runs `task` for each index below `count`, and rethrows the first failure.
void parallel_for(size_t count, int threads, const std::function<void(size_t)>& task);

}  // namespace tidemill
