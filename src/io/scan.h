#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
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

// Decodes the pieces of `source` on `threads` threads, and calls `work` for each that has rows.
// Meanwhile `on_wait` is called on this thread ten times a second, and stops the scan by throwing.
// Of several failures, the first in the data is thrown. A RowError gains its file and line.
void scan(Source& source, int threads, const BatchWork& work,
          const std::function<void(std::optional<double> fraction)>& on_wait);

}  // namespace tidemill::io
