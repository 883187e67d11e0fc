#pragma once

#include "features/arrivals.h"

namespace tidemill::features {

std::shared_ptr<arrow::Schema> dead_letter_schema();

// The rows that were refused, as their table has them.
Rows dead_letters(const FeatureSet& set, const std::string& job, const Arrivals& arrivals);

// Validates a batch of that table again, as one group for each way in which they came.
std::vector<Arrivals> revive(const io::Batch& letters, const Validator& validator);

}  // namespace tidemill::features
