#include "model/run_start.h"

#include <arrow/array/array_base.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "model/checkpoint.h"
#include "model/choose_features.h"
#include "sparse/keyer.h"

namespace tidemill::model {
namespace {

LearnerSpec with_options(LearnerSpec spec, const TrainOptions& options) {
  if (options.factors) spec.factors = in_range("factors", *options.factors, 1, 256);
  if (options.seed) spec.seed = static_cast<uint64_t>(*options.seed);
  if (options.updater) spec.set_updater(*options.updater);
  if (options.factor_updater) spec.set_factor_updater(*options.factor_updater);
  spec.validate();
  return spec;
}

// The mean over the first rows, the same ones however the data is cut into batches.
float keys_per_row(const sparse::Schema& schema, const io::Lookahead& data) {
  constexpr int64_t kRows = 200;
  // Without buckets there is no bad cell to report here.
  const sparse::Keyer keyer({schema.features});
  sparse::KeyBatch keys;
  int64_t rows = 0;
  size_t total = 0;
  for (const io::Batch& batch : data.batches()) {
    const int64_t count = std::min(batch.size(), kRows - rows);
    if (count == 0) continue;
    keyer.key(
        count, [&](const std::string& name) { return batch.column(name)->Slice(0, count); }, keys);
    for (const sparse::FeatureKeys& feature : keys.features) total += feature.size();
    rows += count;
  }
  return static_cast<float>(total) / static_cast<float>(rows);
}

Start start_new(const io::Dataset& data, const TrainOptions& options, Progress& progress) {
  if (!options.label) fail("name the label column with label");
  const std::string kind = options.model.value_or("lr");
  with_options(LearnerSpec::named(kind, 1), options);

  DataLayout layout{.label = *options.label};
  std::vector<sparse::Feature> features = given_features(options);
  std::vector<std::string> expected = sparse::Schema{features}.columns();
  expected.push_back(layout.label);
  io::ReadOptions read = read_options(layout, options, expected);
  if (features.empty() || !read.header) {
    read.wanted = [ignore = options.ignore](std::string_view column) {
      return !contains_ignoring_case(ignore, column);
    };
  } else {
    read.also_want(options.weight.value_or(""));
  }
  if (!read.header && all_digits(layout.label)) read.never_empty = "_c" + layout.label;
  auto source = std::make_unique<io::Lookahead>(data.open(read), kSurveyRows);

  const io::Origin origin = origin_with_rows(*source, data);
  layout = {.label = resolve_column(origin, layout.label, read.header),
            .columns = origin.columns,
            .header = read.header,
            .delimiter = read.delimiter,
            .quoting = read.quoting};
  const auto at = std::ranges::find(origin.columns, layout.label) - origin.columns.begin();
  const bool numbered = layout.label == std::to_string(at) &&
                        origin.columns.back() == std::to_string(origin.columns.size() - 1);
  if (read.header && !numbered &&
      (layout.label == "0" || layout.label == "1" || layout.label == "-1")) {
    fail("the first line of {} looks like a row; {}", origin.name, io::kNoHeaderHint);
  }
  if (!options.weight.value_or("").empty()) {
    layout.weight = resolve_column(origin, options.weight.value_or(""), read.header);
  }
  if (layout.weight == layout.label) {
    fail("the label {} cannot also be the weight", quote(layout.label));
  }
  sparse::Schema schema = choose_features(std::move(features), *source, layout, options, progress);
  const LearnerSpec spec = with_options(
      LearnerSpec::named(kind, schema.features.size(), keys_per_row(schema, *source)), options);
  auto model = std::make_unique<Model>(std::move(schema), spec);
  model->layout = std::move(layout);
  return {std::move(model), std::move(source)};
}

void change_learner(const TrainOptions& options, LearnerSpec& spec) {
  const auto keep = [](std::string_view setting, const auto& had, const auto& asked) {
    if (had != asked) {
      fail("a continued model keeps its {}: it has {}, not {}", setting, had, asked);
    }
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
  if (read.delimiter) layout.delimiter = read.delimiter;
  layout.quoting = read.quoting;

  model.ancestor = {folder.identity(), checkpoint.generation};
  return {std::move(checkpoint.model), std::move(source)};
}

}  // namespace

std::vector<std::string> training_columns(const Model& model) {
  std::vector<std::string> columns = model.schema.columns();
  columns.push_back(model.layout.label);
  if (!model.layout.weight.empty()) columns.push_back(model.layout.weight);
  return columns;
}

Start start_run(const io::Dataset& data, const TrainOptions& options, Progress& progress) {
  if (options.from) return start_from(io::Location(*options.from), data, options, progress);
  return start_new(data, options, progress);
}

}  // namespace tidemill::model
