#pragma once

#include <span>
#include <vector>

#include "model/inputs.h"
#include "model/predictor.h"

namespace tidemill::model {

struct ExportedModel;

// Rows by which an export is checked, and their scores.
struct Sample {
  KeyedRows rows;
  std::vector<float> scores;
};

// A row for each of `seeds`, made of the model's own keys, with gaps, lists and unknown keys among
// them. The seed 0 gives a row without values. Numbers are drawn from the columns of `real` if that
// has rows, so no row of real data is ever stored.
KeyedRows make_sample_rows(const ExportedModel& model, std::span<const uint64_t> seeds,
                           const KeyedRows& real);

Json sample_to_json(const Sample& sample);
// Throws Error or a JSON exception unless it fits `inputs`.
Sample sample_from_json(const Json& json, const Inputs& inputs);

double largest_difference(std::span<const float> a, std::span<const float> b);

}  // namespace tidemill::model
