#pragma once

#include <functional>

#include "features/feature_set.h"
#include "features/shelf.h"
#include "features/validator.h"

namespace tidemill::features {

// How far in the future a time may be, in milliseconds.
constexpr int64_t kUsualMaxAhead = 86'400'000;

Validator::Rules rules_of(const FeatureSet& set, int64_t max_ahead);

// The time in nanoseconds. Rows take longer than one each, so later rows get greater numbers.
int64_t first_arrival_number();

// Some rows on their way in.
struct Arrivals {
  struct Origin {
    std::string text;
    // Of Kafka.
    std::optional<int32_t> partition;
    int64_t offset = 0;
  };

  Checked checked;
  bool from_text = false;
  // Of each row, valid or not.
  std::vector<int64_t> numbers;
  // When each arrived, in microseconds. Empty for history, which was known when it happened.
  std::vector<int64_t> times;
  std::function<Origin(int64_t row)> origin;
};

std::shared_ptr<arrow::Schema> table_schema(const FeatureSet& set);
// The valid ones, as their table has them.
Rows stored_rows(const FeatureSet& set, const Arrivals& arrivals);

}  // namespace tidemill::features
