#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "io/location.h"
#include "model/reading.h"

namespace tidemill::model {

// The probability of a positive for each row, in the order of the data.
std::vector<float> predict(const Predictor& model, const io::Dataset& data,
                           const DataOptions& options, Progress& progress);

struct ScoredBatch {
  std::shared_ptr<arrow::RecordBatch> rows;
  std::vector<float> scores;
  // Empty if the rows lack the label column. NaN where it holds no label.
  std::vector<double> labels;
};

// Scores beside labels, and if `with_rows` beside all columns of the data.
std::vector<ScoredBatch> transform(const Predictor& model, const io::Dataset& data,
                                   const DataOptions& options, bool with_rows, Progress& progress);

// Streams the `keep` columns and a `score` column to `out`. Returns the number of rows.
uint64_t predict_to(const io::Location& out, const std::vector<std::string>& keep,
                    const Predictor& model, const io::Dataset& data, const DataOptions& options,
                    Progress& progress);

}  // namespace tidemill::model
