#include "model/retention.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "model/targets.h"

namespace tidemill::model {
namespace {

double bytes_per_row(const NamedTable& named) {
  constexpr size_t kIndexBytes = 24;
  return static_cast<double>(named.schema->space_count() *
                             (named.table->row_floats() * sizeof(float) + kIndexBytes));
}

// A key last met in run t is gone from run t + age + 1 on. A frozen table meets no keys, though it
// is in use, and so keeps them.
uint64_t expire_keys(Model& model) {
  const std::optional<uint32_t> age = model.retention.max_feature_age;
  if (!age || *age >= model.runs.size()) return 0;
  uint64_t keys = 0;
  for (const NamedTable& named : model.tables()) {
    if (std::ranges::count(model.frozen_tables, named.name) > 0) continue;
    keys += named.table->expire_before(model.runs.rbegin()[*age].first_stamp);
  }
  return keys;
}

}  // namespace

void update_retention(const TrainOptions& options, Retention& retention) {
  if (options.min_count) {
    retention.limits.min_count = in_range("min_count", *options.min_count, 1, sparse::kMaxMinCount);
  }
  if (options.max_memory) retention.limits.max_bytes = parse_size(*options.max_memory);
  if (options.max_feature_age) {
    retention.max_feature_age = in_range("max_feature_age", *options.max_feature_age, 0, INT32_MAX);
  }
  if (options.negative_rate && options.sampled_at) {
    fail("give negative_rate to down-sample here, or sampled_at if that is done, but not both");
  }
  if (options.negative_rate || options.sampled_at) {
    retention.negative_rate = require_rate("negative_rate", options.negative_rate.value_or(1));
  }
}

uint32_t start_retention(Model& model) {
  double total = 0;
  uint32_t clock = 1;
  for (const NamedTable& named : model.tables()) {
    total += bytes_per_row(named);
    clock = std::max(clock, named.table->clock());
  }
  for (const NamedTable& named : model.tables()) {
    sparse::Table::Limits limits = model.retention.limits;
    if (const double share = bytes_per_row(named) / total; share < 1 && limits.max_bytes > 0) {
      limits.max_bytes = std::max<uint64_t>(static_cast<double>(limits.max_bytes) * share, 1);
    }
    named.table->set_limits(limits);
    named.table->set_clock(clock);
    named.table->advance_clock();
  }
  return clock + 1;
}

uint64_t evicted_keys(const Model& model) {
  uint64_t keys = 0;
  for (const NamedTable& named : model.tables()) keys += named.table->evicted();
  return keys;
}

KeyCounts count_keys(const Model& model) {
  KeyCounts counts{model.size().keys};
  for (const TableFeature& feature : model.features()) {
    counts.by_feature.push_back(feature.size.keys);
  }
  return counts;
}

void settle_keys(Model& model, const KeyCounts& before) {
  Run& run = model.runs.back();
  const KeyCounts learned = count_keys(model);
  run.keys_added = learned.all + run.keys_evicted - before.all;
  run.keys_expired = expire_keys(model);
  const KeyCounts left = count_keys(model);
  run.keys = left.all;
  run.coverage.resize(left.by_feature.size());
  for (size_t f = 0; f < run.coverage.size(); ++f) {
    const uint64_t keys = learned.by_feature[f];
    run.coverage[f].keys_added = keys - std::min(keys, before.by_feature[f]);
    run.coverage[f].keys_expired = keys - left.by_feature[f];
  }
}

}  // namespace tidemill::model
