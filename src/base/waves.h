#pragma once

#include <cstddef>
#include <functional>

namespace tidemill {

// Does the costly part of one piece of a job on any thread, and returns the part to run in order,
// if there is one.
using PrepareStep = std::function<std::function<void()>(size_t piece)>;

// Prepares pieces a few for each core at a time, while the steps of the wave before run one at a
// time. Of several failures the first in order is thrown, and no later step runs. `after_wave` is
// called on this thread with the number of pieces done, and stops the job by throwing.
void in_waves(size_t pieces, const PrepareStep& prepare,
              const std::function<void(size_t done)>& after_wave = {});

// How many pieces a wave has.
size_t wave_size();

}  // namespace tidemill
