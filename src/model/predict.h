#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "io/location.h"
#include "model/reading.h"

namespace tidemill::model {

// The probability of a positive for each row, in the order of the data.
std::vector<float> predict(const Model& model, const io::Dataset& data, const DataOptions& options,
                           Progress& progress);

// Streams the `keep` columns and a `score` column to `out`. Returns the number of rows.
uint64_t predict_to(const io::Location& out, const std::vector<std::string>& keep,
                    const Model& model, const io::Dataset& data, const DataOptions& options,
                    Progress& progress);

}  // namespace tidemill::model
