#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "io/batch.h"

namespace tidemill::model {

// Labels of 0 or 1, and weights. Rows whose weight is 0 are passed over.
struct Targets {
  std::vector<float> labels;
  std::vector<float> weights;

  // In rows that hold the share `negative_rate` of the negatives, each stands for the others too.
  float true_weight(size_t row, double negative_rate) const {
    return weights[row] * (labels[row] + (1 - labels[row]) * static_cast<float>(1 / negative_rate));
  }
};

// Keeps the share `negative_rate` of the negatives, by setting the weight of the others to 0. Goes
// by each row's number over all runs, so that batch sizes, threads and the breaks between runs do
// not change the choice.
void down_sample(Targets& targets, double negative_rate, uint64_t seed, uint64_t first_row);

// Returns `rate`, a share of the negatives, having checked it.
double require_rate(std::string_view name, double rate);

bool holds_both_labels(const io::Batch& batch, const std::string& column);

// For data that need not be labelled: 0 or 1 for each row, or NaN where the cell is no label.
std::vector<double> read_optional_labels(const io::Batch& batch, const std::string& column);

// Reads labels, as 0/1, -1/1, true/false or yes/no, and weights. Thread-safe.
class TargetReader {
 public:
  // Without a `weight` column, every weight is 1.
  TargetReader(std::string label, std::string weight)
      : label_(std::move(label)), weight_(std::move(weight)) {}

  // Throws RowError.
  void read(const io::Batch& batch, Targets& targets) const;

 private:
  std::string label_;
  std::string weight_;
  mutable std::atomic<bool> met_zero_ = false;
  mutable std::atomic<bool> met_minus_one_ = false;
};

}  // namespace tidemill::model
