#pragma once

#include <cstdint>

#include "model/model.h"
#include "model/train_options.h"

// Which keys a model's tables keep from run to run.
namespace tidemill::model {

void update_retention(const TrainOptions& options, Retention& retention);

// Gives the tables their limits, and returns the run's first stamp. Several tables share a memory
// cap in proportion to what one row of data can add to each.
uint32_t start_retention(Model& model);

uint64_t evicted_keys(const Model& model);

struct KeyCounts {
  uint64_t all = 0;
  std::vector<uint64_t> by_feature;
};

KeyCounts count_keys(const Model& model);

// After a run, which is now the model's last: removes old keys, and counts keys in its record.
void settle_keys(Model& model, const KeyCounts& before);

}  // namespace tidemill::model
