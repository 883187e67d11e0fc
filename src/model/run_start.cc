#include "model/run_start.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "model/checkpoint.h"
#include "model/choose_features.h"
#include "model/model_options.h"

namespace tidemill::model {
namespace {

// Data whose layout no earlier run has told.
struct NewData {
  DataLayout layout;
  std::unique_ptr<io::Lookahead> source;
  std::vector<std::string> given_names;
};

// Without `columns`, reads all that are not ignored.
std::unique_ptr<io::Lookahead> open_new(const io::Dataset& data, const TrainOptions& options,
                                        const std::string& label, std::vector<std::string> columns,
                                        int64_t rows, io::ReadOptions& read) {
  const bool all = columns.empty() || label.empty();
  if (!label.empty()) columns.push_back(label);
  read = read_options({.label = label}, options, columns);
  if (all || !read.header) {
    read.wanted = [ignore = options.ignore](std::string_view column) {
      return !contains_ignoring_case(ignore, column);
    };
  } else {
    read.also_want(options.weight.value_or(""));
  }
  if (!read.header && all_digits(label)) read.never_empty = "_c" + label;
  return std::make_unique<io::Lookahead>(data.open(read), rows);
}

void refuse_row_as_header(const io::Origin& origin, const std::string& label) {
  const auto at = std::ranges::find(origin.columns, label) - origin.columns.begin();
  const bool numbered = label == std::to_string(at) &&
                        origin.columns.back() == std::to_string(origin.columns.size() - 1);
  if (!numbered && (label == "0" || label == "1" || label == "-1")) {
    fail("the first line of {} looks like a row; {}", origin.name, io::kNoHeaderHint);
  }
}

NewData open_new_data(const io::Dataset& data, const TrainOptions& options,
                      const std::vector<std::string>& columns, int64_t rows) {
  if (!options.label && !options.label_index) fail("name the label column with label");
  io::ReadOptions read;
  std::string label = options.label.value_or("");
  auto source = open_new(data, options, label, columns, rows, read);
  const io::Origin origin = origin_with_rows(*source, data);
  if (!options.label) {
    label = origin.columns[in_range("input_label_column_index", options.label_index.value_or(0), 0,
                                    origin.columns.size() - 1)];
    if (data.repeatable) source = open_new(data, options, label, columns, rows, read);
  }
  DataLayout layout{.label = resolve_column(origin, label, read.header),
                    .columns = origin.columns,
                    .header = read.header,
                    .delimiter = read.delimiter,
                    .quoting = read.quoting,
                    .feature_notes = origin.feature_notes};
  if (read.header) refuse_row_as_header(origin, layout.label);
  if (!options.weight.value_or("").empty()) {
    layout.weight = resolve_column(origin, options.weight.value_or(""), read.header);
  }
  if (layout.weight == layout.label) {
    fail("the label {} cannot also be the weight", quote(layout.label));
  }
  return {std::move(layout), std::move(source), std::move(read.names)};
}

Start start_new(const io::Dataset& data, const TrainOptions& options, NetworkMaker& maker,
                Progress& progress) {
  const std::string name = model_name(options);
  is_learner(name) ? check_learner_options(name, options) : maker.start();
  std::vector<sparse::Feature> features = given_features(options);
  NewData opened = open_new_data(data, options, sparse::Schema{features}.columns(), kSurveyRows);
  sparse::Schema schema =
      choose_features(std::move(features), *opened.source, opened.layout, options, progress);
  std::shared_ptr<Model> model;
  if (is_learner(name)) {
    model = new_learner(name, std::move(schema), *opened.source, options);
  } else {
    const std::shared_ptr<Network> network = maker.create(name, schema, options);
    change_network(options, *network);
    maker.change(options);
    model = network;
  }
  model->layout = std::move(opened.layout);
  return {std::move(model), std::move(opened.source)};
}

// Either guess would leave the model miscalibrated for one kind of data.
void require_sampling_rate(const Model& model, const TrainOptions& options,
                           std::string_view source) {
  if (model.runs.empty() || options.sampled_at || options.negative_rate) return;
  if (model.runs.back().sampled_at < 1) {
    fail(
        "the last run of {} had sampled_at {}; give sampled_at for this data too, or 1 if it is "
        "not down-sampled",
        source, model.runs.back().sampled_at);
  }
}

Start start_from(const io::Location& folder, const io::Dataset& data, const TrainOptions& options,
                 NetworkMaker& maker, Progress& progress) {
  const std::shared_ptr<Model> loaded =
      load_checkpoint(folder, options.threads, &maker, options.shard);
  Model& model = *loaded;
  if (auto* const network = dynamic_cast<Network*>(&model)) {
    change_network(options, *network);
    maker.change(options);
  } else {
    change_learner(options, dynamic_cast<LearnerModel&>(model).spec);
  }
  require_same_features(model.merged_schema(), options);
  require_sampling_rate(model, options, folder.name());

  DataLayout& layout = model.layout;
  const auto rename = [&](const std::optional<std::string>& given, std::string& column) {
    if (!given) return;
    const bool by_position = !layout.header && all_digits(*given);
    column = by_position ? resolve_column({folder.name(), layout.columns}, *given, false) : *given;
  };
  rename(options.label, layout.label);
  rename(options.weight, layout.weight);
  if (layout.label.empty()) fail("name the label column with label");
  if (contains_ignoring_case(model.columns(), layout.label)) {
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
  for (const auto& [column, note] : origin.feature_notes) layout.feature_notes[column] = note;
  return {loaded, std::move(source)};
}

// A setting that is left out must not quietly change what a continued model predicts.
void require_same_targets(const DataLayout& had, const DataLayout& now,
                          const TrainOptions& options) {
  if (!options.label && !had.label.empty() && !equal_ignoring_case(had.label, now.label)) {
    fail(
        "the model's label is {}, but input_label_column_index gives {}; name the label with "
        "input_label_column_name",
        quote(had.label), quote(now.label));
  }
  if (!options.weight && !had.weight.empty()) {
    fail(
        "the model's rows were weighted by {}; give input_weight_column_name again, or '' for no "
        "weights",
        quote(had.weight));
  }
}

// An estimator states all of a run's settings, so none is kept from an earlier one.
Start start_given(std::shared_ptr<Network> network, const io::Dataset& data,
                  const TrainOptions& options, NetworkMaker& maker, Progress& progress) {
  NewData opened = open_new_data(data, options, network->columns(), 1);
  if (contains_ignoring_case(network->columns(), opened.layout.label)) {
    fail(
        "the label {} cannot also be a feature; set input_label_column_name, or "
        "input_label_column_index, whose default is 1",
        quote(opened.layout.label));
  }
  require_columns(opened.source->origin(), network->columns(), progress);
  if (options.from) {
    network = std::static_pointer_cast<Network>(
        load_checkpoint(io::Location(*options.from), options.threads, &maker, options.shard));
  }
  require_same_targets(network->layout, opened.layout, options);
  if (!options.label) progress.note("Label: " + printable(opened.layout.label));
  require_sampling_rate(*network, options, "this model");
  change_network(options, *network);
  network->layout = std::move(opened.layout);
  // A table that names its own columns says nothing of their order in files without a header.
  std::vector<std::string>& columns = network->layout.columns;
  if (std::ranges::mismatch(opened.given_names, columns).in1 != opened.given_names.end()) {
    columns = std::move(opened.given_names);
  }
  network->retention = {};
  return {network, std::move(opened.source)};
}

}  // namespace

std::vector<std::string> training_columns(const Model& model) {
  std::vector<std::string> columns = model.columns();
  columns.push_back(model.layout.label);
  if (!model.layout.weight.empty()) columns.push_back(model.layout.weight);
  return columns;
}

Start start_run(const io::Dataset& data, const TrainOptions& options, NetworkMaker& maker,
                Progress& progress) {
  if (auto network = maker.given()) {
    return start_given(std::move(network), data, options, maker, progress);
  }
  if (options.from) return start_from(io::Location(*options.from), data, options, maker, progress);
  return start_new(data, options, maker, progress);
}

}  // namespace tidemill::model
