#include "model/train.h"

#include <algorithm>
#include <chrono>
#include <set>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "base/times.h"
#include "base/units.h"
#include "model/checkpoint.h"
#include "model/early_stopping.h"
#include "model/generation_writer.h"
#include "model/retention.h"
#include "model/run_start.h"

namespace tidemill::model {
namespace {

void check_held_out(const io::Dataset* data, const Model& model, Progress& progress) {
  if (data == nullptr || !data->repeatable) return;
  std::vector<std::string> columns = model.columns();
  columns.push_back(model.layout.label);
  open_with_columns(*data, read_options(model.layout, {}, columns), columns, progress);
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
  const std::vector<TableFeature> features = model.features();
  std::set<std::string> noted;
  for (size_t f = 0; f < run.coverage.size(); ++f) {
    const std::string name = features[f].feature->name();
    if (!noted.insert(name).second) continue;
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

Start begin_run(const TrainingData& data, const TrainOptions& options, NetworkMaker& maker,
                Run& run, Progress& progress) {
  run = {.started = utc_now(),
         .data = data.train.name,
         .schedule = options.schedule,
         .epochs = in_range("epochs", options.epochs, 1, 1'000'000),
         .sampled_at = require_rate("sampled_at", options.sampled_at.value_or(1))};
  if (run.epochs > 1 && !data.train.repeatable) {
    fail("{} can be read only once, so epochs must be 1", data.train.name);
  }
  if (options.out) check_destination(io::Location(*options.out), Format::kCheckpoint);

  Start start = start_run(data.train, options, maker, progress);
  Model& model = *start.model;
  check_held_out(data.validation, model, progress);
  check_held_out(data.test, model, progress);
  update_retention(options, model.retention);
  run.negative_rate = model.retention.negative_rate;
  model.start_run(run, thread_count(options.threads));
  return start;
}

void run_epochs(const TrainingData& data, const TrainOptions& options, Start& start, Run& run,
                Progress& progress) {
  Model& model = *start.model;
  std::optional<EarlyStopping> stopping;
  if (data.validation != nullptr) {
    auto* const network = dynamic_cast<Network*>(&model);
    if (network == nullptr) fail("validation is for networks; for {}, use test", model.kind());
    stopping.emplace(*network, *data.validation, options);
  } else if (options.patience || options.validation_metric) {
    fail("early stopping needs validation data");
  }
  for (uint32_t epoch = 1; epoch <= run.epochs; ++epoch) {
    if (!start.source) {
      start.source = data.train.open(read_options(model.layout, {}, training_columns(model)));
    }
    progress.start(run.epochs == 1 ? "Training" : fmt::format("Epoch {} of {}", epoch, run.epochs));
    model.learn(std::move(start.source), thread_count(options.threads), run, progress);
    progress.clear();
    const uint64_t evicted = evicted_keys(model);
    if (stopping && !stopping->after_epoch(run, progress)) run.epochs = epoch;
    if (!stopping || run.kept_epoch == epoch) run.keys_evicted = evicted;
  }
  if (stopping) stopping->finish(run, progress);
}

void close_run(Model& model, const TrainOptions& options, Progress& progress) {
  if (model.runs.size() == 1 && model.runs.back().progressive.rows == 0) {
    const std::string data = model.runs.back().data;
    model.runs.clear();
    fail("no row of {} is left to learn from: all have weight 0 or were sampled out", data);
  }
  if (model.runs.size() > kRunsWithCoverage) {
    model.runs.rbegin()[kRunsWithCoverage].coverage.clear();
    model.runs.rbegin()[kRunsWithCoverage].bands.clear();
  }
  note_outcome(model, options, progress);
}

std::shared_ptr<Model> train(const TrainingData& data, const TrainOptions& options,
                             NetworkMaker& maker, Progress& progress) {
  const auto began = std::chrono::steady_clock::now();
  Run run;
  Start start = begin_run(data, options, maker, run, progress);
  Model& model = *start.model;
  run.first_stamp = start_retention(model);
  const KeyCounts keys_before = count_keys(model);
  run_epochs(data, options, start, run, progress);
  model.finish_run();

  Run& done = model.runs.emplace_back(std::move(run));
  settle_keys(model, keys_before);
  done.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  close_run(model, options, progress);
  if (options.out) {
    model.ancestor =
        save_checkpoint(model, model.ancestor, io::Location(*options.out), options.threads);
  }
  return start.model;
}

}  // namespace tidemill::model
