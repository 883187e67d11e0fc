#include "model/train.h"

#include <algorithm>
#include <chrono>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "base/times.h"
#include "base/units.h"
#include "model/checkpoint.h"
#include "model/model_folder.h"
#include "model/run_start.h"
#include "model/targets.h"
#include "model/training_pass.h"

namespace tidemill::model {
namespace {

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

// A key last met in run t is gone from run t + age + 1 on.
uint64_t expire_keys(Model& model) {
  const std::optional<uint32_t> age = model.retention.max_feature_age;
  if (!age || *age >= model.runs.size()) return 0;
  return model.table.expire_before(model.runs[model.runs.size() - 1 - *age].first_stamp);
}

void note_outcome(const Model& model, const TrainOptions& options, Progress& progress) {
  const Run& run = model.runs.back();
  if (run.keys_evicted > 0) {
    progress.note(fmt::format("Evicted the {} stalest keys to stay under {}.",
                              format_count(run.keys_evicted),
                              format_size(model.retention.limits.max_bytes)));
  }
  if (run.progressive.positives == 0 || run.progressive.positives == run.progressive.rows) {
    progress.note(
        fmt::format("Every row has the same label in column {}.", quote(model.layout.label)));
  }
  if (run.progressive.auc.value_or(0) > 0.99) {
    progress.note(
        "The progressive AUC is over 0.99: are the rows sorted by label, or does a feature give it "
        "away?");
  }
  for (size_t f = 0; f < run.coverage.size(); ++f) {
    const std::string name = model.schema.features[f].name();
    if (!options.from && 10 * run.coverage[f].fractions > run.coverage[f].values &&
        !contains_ignoring_case(options.categorical, name)) {
      progress.note(
          fmt::format("{} is keyed by value, though many values have fractions; name it in numeric "
                      "to bucket them.",
                      quote(name)));
    }
    if (run.coverage[f].capped_rows == 0) continue;
    progress.note(fmt::format("The cross {} kept only its first {} keys in {} rows.", name,
                              sparse::kMaxCrossKeys, format_count(run.coverage[f].capped_rows)));
  }
}

}  // namespace

std::unique_ptr<Model> train(const io::Dataset& data, const TrainOptions& options,
                             Progress& progress, const io::Dataset* test) {
  const auto began = std::chrono::steady_clock::now();
  const int threads = thread_count(options.threads);
  Run run{.started = utc_now(),
          .data = data.name,
          .epochs = in_range("epochs", options.epochs, 1, 1'000'000),
          .sampled_at = require_rate("sampled_at", options.sampled_at.value_or(1))};
  if (run.epochs > 1 && !data.repeatable) {
    fail("{} can be read only once, so epochs must be 1", data.name);
  }
  if (options.out) check_destination(io::Location(*options.out));

  Start start = start_run(data, options, progress);
  Model& model = *start.model;
  if (test != nullptr && test->repeatable) {
    std::vector<std::string> columns = model.schema.columns();
    columns.push_back(model.layout.label);
    open_with_columns(*test, read_options(model.layout, {}, columns), columns, progress);
  }
  update_retention(options, model.retention);
  model.table.set_limits(model.retention.limits);
  run.negative_rate = model.retention.negative_rate;
  run.first_stamp = model.table.advance_clock();
  if (model.runs.empty()) {
    model.bias.offset = static_cast<float>(std::log(run.negative_rate * run.sampled_at));
  }

  const uint64_t keys_before = model.table.counts().keys;
  for (uint32_t epoch = 1; epoch <= run.epochs; ++epoch) {
    if (epoch > 1) {
      start.source = data.open(read_options(model.layout, {}, training_columns(model)));
    }
    progress.start(run.epochs == 1 ? "Training" : fmt::format("Epoch {} of {}", epoch, run.epochs));
    train_pass(model, *start.source, threads, run, progress);
  }
  progress.clear();
  if (model.leveller.rows == 0) {
    fail("no row of {} is left to learn from: all have weight 0 or were sampled out", data.name);
  }
  model.bias.correction =
      model.leveller.correction(model.table, model.schema.spaces(), model.spec, model.bias);

  Run& done = model.runs.emplace_back(std::move(run));
  done.keys_evicted = model.table.evicted();
  done.keys_added = model.table.counts().keys + done.keys_evicted - keys_before;
  done.keys_expired = expire_keys(model);
  done.keys = model.table.counts().keys;
  done.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  if (model.runs.size() > kRunsWithCoverage) {
    model.runs.rbegin()[kRunsWithCoverage].coverage.clear();
  }
  note_outcome(model, options, progress);
  if (options.out) {
    model.ancestor = save_checkpoint(model, model.ancestor, io::Location(*options.out), threads);
  }
  return std::move(start.model);
}

}  // namespace tidemill::model
