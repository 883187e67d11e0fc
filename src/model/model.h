#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/coverage.h"
#include "model/learner.h"
#include "model/learner_spec.h"
#include "model/leveller.h"
#include "model/metrics.h"
#include "sparse/schema.h"
#include "sparse/table.h"

namespace tidemill::model {

// How the training data was laid out, so that later data can be read the same way.
struct DataLayout {
  std::string label;
  std::string weight;
  // Every column, in order. They name the columns of later data that has no header.
  std::vector<std::string> columns;
  bool header = true;
  std::optional<char> delimiter;
  bool quoting = true;
};

// Settings that a continued run keeps unless it is given others.
struct Retention {
  sparse::Table::Limits limits;
  std::optional<uint32_t> max_feature_age;
  double negative_rate = 1;
};

// One call of train().
struct Run {
  std::string started;
  std::string data;
  double seconds = 0;
  uint32_t epochs = 1;
  // Rows read, over all epochs, before down-sampling.
  uint64_t rows = 0;
  double negative_rate = 1;
  double sampled_at = 1;
  // From each row's score before it was learned from, in the first epoch.
  Quality progressive;
  // Keys met in this run or later have this stamp or a higher one.
  uint32_t first_stamp = 0;
  uint64_t keys = 0;
  uint64_t keys_added = 0;
  uint64_t keys_expired = 0;
  uint64_t keys_evicted = 0;
  // Kept for the latest kRunsWithCoverage runs.
  Coverage coverage;
};

constexpr size_t kRunsWithCoverage = 1000;

// The saved model that a run continued.
struct Ancestor {
  // As Location::identity() gives it.
  std::string folder;
  std::string generation;
};

// A trained model. Any number of threads may score with one that is not being trained.
struct Model {
  Model(sparse::Schema features, const LearnerSpec& learner)
      : schema(std::move(features)),
        spec(learner),
        table(schema.space_count(), spec.row_floats(), spec.initializer()) {}

  sparse::Schema schema;
  LearnerSpec spec;
  sparse::Table table;
  Bias bias;
  Leveller leveller;
  DataLayout layout;
  Retention retention;
  std::vector<Run> runs;
  // Not stored.
  std::optional<Ancestor> ancestor;
};

}  // namespace tidemill::model
