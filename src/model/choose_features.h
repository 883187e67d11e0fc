#pragma once

#include "io/lookahead.h"
#include "model/train_options.h"

namespace tidemill::model {

// Rows examined to tell ids from numbers and times.
constexpr int64_t kSurveyRows = 20'000;

// The schema for a new model: the `given` features, or if there are none, one for each column that
// is not the label, the weight, ignored or a timestamp. Tells `progress` what it chose.
sparse::Schema choose_features(std::vector<sparse::Feature> given, const io::Lookahead& data,
                               const DataLayout& layout, const TrainOptions& options,
                               Progress& progress);

// Fails if `options` ask a continued model for other features than it has.
void require_same_features(const sparse::Schema& schema, const TrainOptions& options);

// The features of options.combine_schema, or none.
std::vector<sparse::Feature> given_features(const TrainOptions& options);

}  // namespace tidemill::model
