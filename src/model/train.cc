#include "model/train.h"

#include <algorithm>
#include <chrono>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "base/times.h"
#include "base/units.h"
#include "model/checkpoint.h"
#include "model/choose_features.h"
#include "model/model_folder.h"
#include "model/targets.h"
#include "model/training_pass.h"

namespace tidemill::model {
namespace {

uint32_t in_range(std::string_view name, int64_t value, int64_t least, int64_t most) {
  if (value < least || value > most)
    fail("{} must be from {} to {}, not {}", name, least, most, value);
  return static_cast<uint32_t>(value);
}

LearnerSpec with_options(LearnerSpec spec, const TrainOptions& options) {
  if (options.factors) spec.factors = in_range("factors", *options.factors, 1, 256);
  if (options.seed) spec.seed = static_cast<uint64_t>(*options.seed);
  if (options.updater) spec.set_updater(*options.updater);
  if (options.factor_updater) spec.set_factor_updater(*options.factor_updater);
  spec.validate();
  return spec;
}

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

std::vector<std::string> training_columns(const Model& model) {
  std::vector<std::string> columns = model.schema.columns();
  columns.push_back(model.layout.label);
  if (!model.layout.weight.empty()) columns.push_back(model.layout.weight);
  return columns;
}

// A model, and the first pass over the data for it.
struct Start {
  std::unique_ptr<Model> model;
  std::unique_ptr<io::Source> source;
  std::optional<std::string> replaces;
};

Start start_new(const io::Dataset& data, const TrainOptions& options, Progress& progress) {
  if (!options.label) fail("name the label column with label");
  const std::string kind = options.model.value_or("lr");
  with_options(LearnerSpec::named(kind, 1), options);

  DataLayout layout{.label = *options.label};
  std::vector<std::string> expected = sparse::Schema{given_features(options)}.columns();
  expected.push_back(layout.label);
  io::ReadOptions read = read_options(layout, options, expected);
  read.wanted = [ignore = options.ignore](std::string_view column) {
    return !contains_ignoring_case(ignore, column);
  };
  if (!read.header && all_digits(layout.label)) read.never_empty = "_c" + layout.label;
  auto source = std::make_unique<io::Lookahead>(data.open(read), kSurveyRows);

  const io::Origin origin = origin_with_rows(*source, data);
  layout = {.label = resolve_column(origin, layout.label, read.header),
            .columns = origin.columns,
            .header = read.header,
            .delimiter = read.delimiter,
            .quoting = read.quoting};
  if (!options.weight.value_or("").empty()) {
    layout.weight = resolve_column(origin, options.weight.value_or(""), read.header);
  }
  sparse::Schema schema = choose_features(*source, layout, options, progress);
  const LearnerSpec spec = with_options(LearnerSpec::named(kind, schema.features.size()), options);
  auto model = std::make_unique<Model>(std::move(schema), spec);
  model->layout = std::move(layout);
  return {std::move(model), std::move(source)};
}

void change_learner(const TrainOptions& options, LearnerSpec& spec) {
  const auto keep = [](std::string_view setting, const auto& had, const auto& asked) {
    if (had != asked)
      fail("a continued model keeps its {}: it has {}, not {}", setting, had, asked);
  };
  keep("kind", spec.name(), lower(options.model.value_or(std::string(spec.name()))));
  const LearnerSpec asked = with_options(spec, options);
  keep("factors", spec.factors, asked.factors);
  keep("seed", spec.seed, asked.seed);
  keep("updater", spec.updater.name(), asked.updater.name());
  keep("factor_updater", spec.factor_updater.name(), asked.factor_updater.name());
  spec = asked;
}

Start start_from(const io::Location& folder, const io::Dataset& data, const TrainOptions& options,
                 Progress& progress) {
  Checkpoint checkpoint = load_checkpoint(folder, options.threads);
  Model& model = *checkpoint.model;
  change_learner(options, model.spec);
  require_same_features(model.schema, options);
  // Either guess would leave the model miscalibrated for one kind of data.
  if (model.runs.back().sampled_at < 1 && !options.sampled_at && !options.negative_rate) {
    fail(
        "the last run of {} had sampled_at {}; give sampled_at for this data too, or 1 if it is "
        "not down-sampled",
        folder.name(), model.runs.back().sampled_at);
  }

  DataLayout& layout = model.layout;
  const auto rename = [&](const std::optional<std::string>& given, std::string& column) {
    if (!given) return;
    const bool by_position = !layout.header && all_digits(*given);
    column = by_position ? resolve_column({folder.name(), layout.columns}, *given, false) : *given;
  };
  rename(options.label, layout.label);
  rename(options.weight, layout.weight);
  if (contains_ignoring_case(model.schema.columns(), layout.label)) {
    fail("the label {} cannot also be a feature", quote(layout.label));
  }
  const std::vector<std::string> columns = training_columns(model);
  const io::ReadOptions read = read_options(layout, options, columns);
  auto source = open_with_columns(data, read, columns, progress);
  const io::Origin origin = origin_with_rows(*source, data);

  if (options.column_names.given()) layout.columns = origin.columns;
  layout.header = read.header;
  layout.delimiter = read.delimiter;
  layout.quoting = read.quoting;

  const bool in_place =
      options.out && current_generation(io::Location(*options.out)) == checkpoint.generation;
  return {std::move(checkpoint.model), std::move(source),
          in_place ? std::optional(checkpoint.generation) : std::nullopt};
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
  if (run.epochs > 1 && !data.repeatable)
    fail("{} can be read only once, so epochs must be 1", data.name);
  if (options.out) check_destination(io::Location(*options.out));

  Start start = options.from ? start_from(io::Location(*options.from), data, options, progress)
                             : start_new(data, options, progress);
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
  if (model.runs.empty())
    model.bias.offset = static_cast<float>(std::log(run.negative_rate * run.sampled_at));

  const uint64_t keys_before = model.table.counts().keys;
  for (uint32_t epoch = 1; epoch <= run.epochs; ++epoch) {
    if (epoch > 1)
      start.source = data.open(read_options(model.layout, {}, training_columns(model)));
    progress.start(run.epochs == 1 ? "Training" : fmt::format("Epoch {} of {}", epoch, run.epochs));
    train_pass(model, *start.source, threads, run, progress);
  }
  progress.clear();
  if (model.leveller.rows == 0)
    fail("no row of {} is left to learn from: all have weight 0 or were sampled out", data.name);
  model.bias.correction =
      model.leveller.correction(model.table, model.schema.spaces(), model.spec, model.bias);

  Run& done = model.runs.emplace_back(std::move(run));
  done.keys_evicted = model.table.evicted();
  done.keys_added = model.table.counts().keys + done.keys_evicted - keys_before;
  done.keys_expired = expire_keys(model);
  done.keys = model.table.counts().keys;
  done.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  if (model.runs.size() > kRunsWithCoverage)
    model.runs.rbegin()[kRunsWithCoverage].coverage.clear();
  note_outcome(model, options, progress);
  if (options.out) save_checkpoint(model, io::Location(*options.out), threads, start.replaces);
  return std::move(start.model);
}

}  // namespace tidemill::model
