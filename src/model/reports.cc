#include "model/reports.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "model/model_folder.h"

namespace tidemill::model {
namespace {

Json or_null(std::optional<double> value) { return value ? Json(*value) : Json(); }

Json share(uint64_t part, uint64_t whole) {
  return whole > 0 ? Json(static_cast<double>(part) / static_cast<double>(whole)) : Json();
}

Json coverage_report(const Coverage& coverage, const sparse::Schema& schema) {
  Json features = Json::array();
  for (size_t f = 0; f < coverage.size(); ++f) {
    features.push_back({{"name", schema.features[f].name()},
                        {"missing", share(coverage[f].missing_rows, coverage[f].rows)},
                        {"unseen", share(coverage[f].unseen_values, coverage[f].values)},
                        {"capped_rows", coverage[f].capped_rows}});
  }
  return features;
}

Json run_report(const Model& model, size_t index) {
  Json json = {{"run", index + 1}};
  json.update(run_to_json(model.runs[index]));
  json["features"] = coverage_report(model.runs[index].coverage, model.schema);
  return json;
}

Json model_evaluation_report(const ModelEvaluation& evaluation) {
  Json json = quality_to_json(evaluation.overall);
  if (evaluation.groups) {
    json["groups"] = evaluation.groups->groups;
    json["group_auc"] = or_null(evaluation.groups->auc);
    json["ndcg"] = or_null(evaluation.groups->ndcg);
    json["ndcg_at_10"] = or_null(evaluation.groups->ndcg_at_10);
  }
  for (const auto& [value, quality] : evaluation.slices) {
    Json& slice = json["slices"].emplace_back();
    slice["value"] = value.empty() ? Json() : Json(value);
    slice.update(quality_to_json(quality));
  }
  return json;
}

}  // namespace

Json last_run_report(const Model& model) {
  Json json = {{"model", model.spec.name()}, {"numeric", model.schema.numeric}};
  json.update(run_report(model, model.runs.size() - 1));
  return json;
}

Json evaluation_report(const Evaluation& evaluation, const Model& model) {
  Json json = model_evaluation_report(evaluation.model);
  if (evaluation.baseline) {
    Json baseline = model_evaluation_report(*evaluation.baseline);
    Json difference;
    for (const char* name : {"auc", "log_loss", "calibration", "group_auc", "ndcg", "ndcg_at_10"}) {
      if (!json.contains(name)) continue;
      difference[name] = json[name].is_null()
                             ? Json()
                             : Json(json[name].get<double>() - baseline[name].get<double>());
    }
    difference["log_loss_standard_error"] = or_null(evaluation.log_loss_standard_error);
    json["baseline"] = std::move(baseline);
    json["difference"] = std::move(difference);
  }
  json["weight"] = evaluation.weight.empty() ? Json() : Json(evaluation.weight);
  json["features"] = coverage_report(evaluation.coverage, model.schema);
  return json;
}

Json test_report(const Model& model, const io::Dataset& test, const TrainOptions& options,
                 Progress& progress) {
  EvaluateOptions settings;
  settings.threads = options.threads;
  try {
    return evaluation_report(evaluate(model, nullptr, test, settings, progress), model);
  } catch (const Error& error) {
    // Running the training again would learn the same rows twice.
    fail("{}{}", error.what(), options.out ? " (the model was trained and saved)" : "");
  }
}

Json inspection_report(const Model& model) {
  const Json stored = model_to_json(model);
  Json json = {{"format_version", kFormatVersion}};
  for (const char* name :
       {"model", "factors", "updater", "factor_updater", "seed", "label", "weight", "numeric",
        "min_count", "max_memory", "max_feature_age", "negative_rate", "bias_correction"}) {
    json[name] = stored.value(name, Json());
  }
  json["keys"] = model.table.counts().keys;
  json["waiting_keys"] = model.table.counts().waiting;
  json["bytes"] = model.table.bytes();

  Json features = coverage_report(model.runs.back().coverage, model.schema);
  const std::vector<uint32_t> spaces = model.schema.spaces();
  for (size_t f = 0; f < features.size(); ++f) {
    features[f]["keyed_as"] = model.schema.features[f].space_name();
    features[f]["keys"] = model.table.space(spaces[f]).counts().keys;
    features[f]["bytes"] = model.table.space(spaces[f]).bytes();
  }
  json["features"] = std::move(features);
  for (size_t run = 0; run < model.runs.size(); ++run) {
    json["runs"].push_back(run_report(model, run));
  }
  return json;
}

}  // namespace tidemill::model
