#include "base/turnstile.h"

#include <chrono>
#include <thread>

namespace tidemill {

void Turnstile::enter(int64_t ticket, int window) {
  const auto open = [&] { return ticket < first_not_left_ + window; };
  // Turns are short, and waking a sleeping core can take longer than one.
  const auto sleep_at = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
  while (!open()) {
    if (std::chrono::steady_clock::now() < sleep_at) {
      std::this_thread::yield();
    } else {
      std::unique_lock lock(mutex_);
      advanced_.wait(lock, open);
    }
  }
}

void Turnstile::leave(int64_t ticket) {
  {
    const std::scoped_lock lock(mutex_);
    left_early_.insert(ticket);
    while (left_early_.erase(first_not_left_) != 0) ++first_not_left_;
  }
  advanced_.notify_all();
}

}  // namespace tidemill
