#include "serve/follower.h"

#include <malloc.h>
#include <spdlog/spdlog.h>

#include <algorithm>

namespace tidemill::serve {

using std::chrono::milliseconds;

Follower::Follower(std::string name, Catalog& catalog, Load load)
    : name_(std::move(name)),
      catalog_(catalog),
      load_(std::move(load)),
      thread_(std::bind_front(&Follower::run, this)) {
  catalog_.expect(name_);
}

void Follower::follow(const registry::Listed& listed) {
  Wish wish{listed.entry ? listed.entry->standing() : std::vector<registry::Release>(),
            listed.problem};
  const std::scoped_lock lock(mutex_);
  if (std::exchange(wish_, wish) != wish) changed_.notify_one();
}

void Follower::run(const std::stop_token& stop) {
  constexpr milliseconds kFirstPause(500);
  constexpr milliseconds kLongestPause(30'000);
  std::optional<Wish> tried;
  milliseconds pause = kFirstPause;
  for (bool again = false;;) {
    std::unique_lock lock(mutex_);
    const auto is_new = [&] { return wish_ != tried; };
    again ? changed_.wait_for(lock, stop, pause, is_new) : changed_.wait(lock, stop, is_new);
    if (stop.stop_requested()) return;
    pause = is_new() ? kFirstPause : std::min(2 * pause, kLongestPause);
    const Wish wish = (tried = wish_).value_or(Wish());
    lock.unlock();

    const std::string problem = fulfil(wish);
    again = !problem.empty() && wish.problem.empty();
    if (catalog_.set_problem(name_, problem) && !problem.empty()) {
      spdlog::error("{}: {}; {}", name_, problem,
                    serving_ ? "still serving version " + serving_->version : "not serving it");
    }
  }
}

std::string Follower::fulfil(const Wish& wish) {
  // With nothing to serve, an earlier version is better than none.
  constexpr size_t kMostTries = 3;
  std::string problem = wish.problem;
  for (size_t i = 0; i < std::min(wish.releases.size(), kMostTries); ++i) {
    if (serving_ && (i > 0 || *serving_ == wish.releases[0])) break;
    try {
      swap_in(wish.releases[i]);
    } catch (const std::exception& error) {
      catalog_.count_failed_load(name_);
      if (i > 0) continue;
      problem = fmt::format("cannot load version {}: {}", wish.releases[0].version, error.what());
    }
  }
  return problem;
}

void Follower::swap_in(const registry::Release& release) {
  const auto began = std::chrono::steady_clock::now();
  std::shared_ptr<ServedModel> old = catalog_.install(name_, load_(release));
  serving_ = release;
  spdlog::info("{}: serving version {}, loaded in {:.2f} s", name_, release.version,
               std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());
  // Unmapping a table takes a while, and must not fall to a thread that answers requests.
  while (old.use_count() > 1) std::this_thread::sleep_for(milliseconds(1));
  old.reset();
  ::malloc_trim(0);
}

}  // namespace tidemill::serve
