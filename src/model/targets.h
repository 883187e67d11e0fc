#pragma once

#include <atomic>
#include <string>

#include "io/batch.h"
#include "model/learner.h"

namespace tidemill::model {

// Returns `rate`, a share of the negatives, having checked it.
double require_rate(std::string_view name, double rate);

bool holds_both_labels(const io::Batch& batch, const std::string& column);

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
