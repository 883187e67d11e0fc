#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/reading.h"

namespace tidemill::model {

// What is left out takes its default, or in a continued run stays as the model has it.
// docs/training.md describes each.
struct TrainOptions : DataOptions {
  std::optional<std::string> from;
  std::optional<std::string> out;
  // Only recorded.
  std::map<std::string, std::string> schedule;
  // The keys of `from` to load.
  sparse::Shard shard;

  std::optional<std::string> label;
  // The position of the label, if it has no name here.
  std::optional<int64_t> label_index;
  std::optional<std::string> weight;
  SchemaText combine_schema;
  std::vector<std::string> numeric;
  std::vector<std::string> categorical;
  std::vector<std::string> ignore;

  std::optional<std::string> model;
  std::optional<int64_t> factors;
  std::optional<std::string> updater;
  std::optional<std::string> factor_updater;
  std::optional<int64_t> seed;
  int64_t epochs = 1;

  // For networks only.
  std::optional<int64_t> batch_size;
  std::optional<bool> shuffle;
  std::optional<int64_t> patience;
  std::optional<std::string> validation_metric;
  std::optional<int64_t> report_interval;
  // For ready models only. The NetworkMaker applies them.
  std::vector<int64_t> hidden_units;
  std::vector<std::string> user_features;
  std::optional<std::string> dense_updater;
  std::optional<std::string> device;

  std::optional<double> negative_rate;
  std::optional<double> sampled_at;
  std::optional<int64_t> min_count;
  std::optional<int64_t> max_feature_age;
  std::optional<std::string> max_memory;
};

}  // namespace tidemill::model
