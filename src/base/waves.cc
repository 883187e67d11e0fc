#include "base/waves.h"

#include <algorithm>
#include <exception>
#include <utility>
#include <vector>

#include "base/parallel.h"

namespace tidemill {
namespace {

// More would only hold more in memory: the steps in order are the limit by then.
int wave_threads() {
  static const int kThreads = std::min(available_cores(), 8);
  return kThreads;
}

}  // namespace

size_t wave_size() { return 4 * wave_threads(); }

void in_waves(size_t pieces, const PrepareStep& prepare,
              const std::function<void(size_t)>& after_wave) {
  std::vector<std::function<void()>> ready;
  for (size_t first = 0; first < pieces || !ready.empty();) {
    std::vector<std::function<void()>> next(std::min(wave_size(), pieces - first));
    const auto work = [&](size_t task) {
      if (task == 0) {
        for (std::function<void()>& step : ready) {
          if (step) std::exchange(step, nullptr)();
        }
        return;
      }
      try {
        next[task - 1] = prepare(first + task - 1);
      } catch (const std::exception&) {
        next[task - 1] = [failure = std::current_exception()] { std::rethrow_exception(failure); };
      }
    };
    parallel_for(next.size() + 1, pieces == 1 ? 1 : wave_threads(), work);
    if (after_wave) after_wave(first);
    first += next.size();
    ready = std::move(next);
  }
}

}  // namespace tidemill
