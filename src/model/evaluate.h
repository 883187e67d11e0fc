#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "model/group_metrics.h"
#include "model/reading.h"

namespace tidemill::model {

constexpr size_t kMaxSlices = 10'000;

struct EvaluateOptions : DataOptions {
  // The model's, unless given. The model's weight column is used if the data has it.
  std::optional<std::string> label;
  std::optional<std::string> weight;
  std::optional<std::string> by;
  std::optional<std::string> group;
  // The share of the negatives that the data holds.
  double sampled_at = 1;
};

struct ModelEvaluation {
  Quality overall;
  // By value of the `by` column, in natural order. Rows with no value are under "".
  std::vector<std::pair<std::string, Quality>> slices;
  std::optional<GroupQuality> groups;
};

struct Evaluation {
  ModelEvaluation model;
  std::optional<ModelEvaluation> baseline;
  // Of the mean difference in log loss between the two, row by row.
  std::optional<double> log_loss_standard_error;
  std::string weight;
  Coverage coverage;
};

Evaluation evaluate(const Predictor& model, const Predictor* baseline, const io::Dataset& data,
                    const EvaluateOptions& options, Progress& progress);

}  // namespace tidemill::model
