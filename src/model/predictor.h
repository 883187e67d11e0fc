#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "model/coverage.h"
#include "model/inputs.h"
#include "model/metrics.h"
#include "sparse/schema.h"
#include "sparse/table.h"

namespace tidemill::model {

using Json = nlohmann::ordered_json;
class Scorer;

// How the training data was laid out, so that later data can be read the same way.
struct DataLayout {
  std::string label;
  std::string weight;
  // Every column, in order. They name the columns of later data that has no header.
  std::vector<std::string> columns;
  bool header = true;
  std::optional<char> delimiter;
  bool quoting = true;
  // Of the columns that came from the feature store.
  std::map<std::string, std::string> feature_notes;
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
  // Of a scheduled run: its experiment, its period and the like.
  std::map<std::string, std::string> schedule;
  double seconds = 0;
  uint32_t epochs = 1;
  // Rows read, over all epochs, before down-sampling.
  uint64_t rows = 0;
  double negative_rate = 1;
  double sampled_at = 1;
  // From each row's score before it was learned from, in the first epoch.
  Quality progressive;
  // Of a network: its batches, its quality on validation data after each epoch, and with that data
  // the epoch after which the model was taken.
  uint64_t steps = 0;
  std::vector<Quality> validation;
  uint32_t kept_epoch = 0;
  // Keys met in this run or later have this stamp or a higher one.
  uint32_t first_stamp = 0;
  uint64_t keys = 0;
  uint64_t keys_added = 0;
  uint64_t keys_expired = 0;
  uint64_t keys_evicted = 0;
  // Kept for the latest kRunsWithCoverage runs.
  Coverage coverage;
  std::vector<Band> bands;
};

constexpr size_t kRunsWithCoverage = 1000;

// The saved model that a run continued.
struct Ancestor {
  // As Location::identity() gives it.
  std::string folder;
  std::string generation;
};

// What every kind of model remembers of its training.
struct History {
  DataLayout layout;
  Retention retention;
  // Empty for a network that only a user's own loop has trained.
  std::vector<Run> runs;
  // Not stored.
  std::optional<Ancestor> ancestor;

  uint64_t rows_read() const;
};

struct ScoredTable {
  // Empty for a learner's one table.
  std::string name;
  const sparse::Schema* schema;
  const sparse::RowSource* rows;
};

struct TableFeature {
  std::string table;
  const sparse::Feature* feature;
  sparse::SpaceSize size;
};

// A model or an export: what scoring and reports need. Any number of threads may score with one
// that is not being trained.
struct Predictor : History {
  Predictor() = default;
  Predictor(const Predictor&) = delete;
  Predictor& operator=(const Predictor&) = delete;
  virtual ~Predictor() = default;

  // As --model names it.
  virtual std::string kind() const = 0;
  virtual std::vector<ScoredTable> scored_tables() const = 0;
  virtual Inputs inputs() const = 0;
  // For one of a job's `threads` threads.
  virtual std::unique_ptr<Scorer> make_scorer(int threads) const = 0;

  // The earliest version of its format that can hold it.
  virtual int format_version() const = 0;
  virtual Json settings_report() const = 0;

  // Those that scoring reads.
  std::vector<std::string> columns() const { return inputs().columns(); }
  // Table after table, which is the order of a Coverage.
  std::vector<TableFeature> features() const;
  // The features and numeric columns of all tables, without those that an earlier table has.
  sparse::Schema merged_schema() const;
  sparse::SpaceSize size() const;
};

}  // namespace tidemill::model
