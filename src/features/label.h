#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "features/formula.h"
#include "features/shelf.h"
#include "io/source.h"

namespace tidemill::features {

// Times are in milliseconds.
struct LabelOptions {
  std::vector<std::string> on;
  int64_t window = 0;
  // The period in which an impression's window must close. The start is left out.
  std::optional<int64_t> start;
  int64_t until = 0;
  std::string impression_time;
  std::string outcome_time;
  std::string name;
};

struct Labelled {
  Rows rows;
  // JSON.
  std::string report;
};

// Each impression of the period in its order, with 1 if an outcome of its key follows within the
// window, and otherwise 0. It works in memory.
Labelled label(const io::Dataset& impressions, const io::Dataset& outcomes,
               const LabelOptions& options, Progress& progress);

}  // namespace tidemill::features
