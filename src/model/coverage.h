#pragma once

#include <cstdint>
#include <vector>

#include "sparse/table.h"

namespace tidemill::model {

// How often one feature had no value, or a value that the model did not know.
struct FeatureCoverage {
  uint64_t rows = 0;
  uint64_t missing_rows = 0;
  uint64_t values = 0;
  uint64_t unseen_values = 0;
  // Rows whose cross was cut at sparse::kMaxCrossKeys.
  uint64_t capped_rows = 0;
  // Of a run. Those that were added count less those that were evicted.
  uint64_t keys_added = 0;
  uint64_t keys_expired = 0;
  // Values with fractions that were not bucketed. Not stored.
  uint64_t fractions = 0;

  // `batch_rows` counts the rows that were not dropped.
  void add(const sparse::FeatureKeys& keys, uint64_t batch_rows, uint64_t unseen);
  void operator+=(const FeatureCoverage& more);
};

using Coverage = std::vector<FeatureCoverage>;

void add_coverage(const sparse::KeyBatch& keys, const sparse::RowBatch& found, uint64_t rows,
                  Coverage& coverage);

}  // namespace tidemill::model
