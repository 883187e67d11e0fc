#include "model/reports.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace tidemill::model {
namespace {

Json or_null(std::optional<double> value) { return value ? Json(*value) : Json(); }

Json share(uint64_t part, uint64_t whole) {
  return whole > 0 ? Json(static_cast<double>(part) / static_cast<double>(whole)) : Json();
}

Json coverage_report(const Coverage& coverage, const std::vector<TableFeature>& features) {
  Json json = Json::array();
  for (size_t f = 0; f < coverage.size(); ++f) {
    json.push_back({{"name", features[f].feature->name()},
                    {"missing", share(coverage[f].missing_rows, coverage[f].rows)},
                    {"unseen", share(coverage[f].unseen_values, coverage[f].values)},
                    {"capped_rows", coverage[f].capped_rows}});
    if (!features[f].table.empty()) json.back()["embedding"] = features[f].table;
  }
  return json;
}

Json run_report(const Predictor& model, size_t index, const std::vector<TableFeature>& features) {
  Json json = {{"run", index + 1}};
  json.update(run_to_json(model.runs[index]));
  json["features"] = coverage_report(model.runs[index].coverage, features);
  // Earlier releases recorded neither these nor bands.
  for (size_t f = 0; !model.runs[index].bands.empty() && f < json["features"].size(); ++f) {
    json["features"][f]["keys_added"] = model.runs[index].coverage[f].keys_added;
    json["features"][f]["keys_expired"] = model.runs[index].coverage[f].keys_expired;
  }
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

Json last_run_report(const Predictor& model) {
  Json json = {{"model", model.kind()}, {"numeric", model.merged_schema().numeric}};
  json.update(run_report(model, model.runs.size() - 1, model.features()));
  return json;
}

Json evaluation_report(const Evaluation& evaluation, const Predictor& model) {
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
  json["features"] = coverage_report(evaluation.coverage, model.features());
  return json;
}

Json test_report(const Predictor& model, const io::Dataset& test, const TrainOptions& options,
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

Json inspection_report(const Predictor& model) {
  Json json = {{"format_version", model.format_version()}};
  json.update(model.settings_report());
  json["numeric"] = model.merged_schema().numeric;
  const Json history = history_to_json(model);
  for (const char* name :
       {"label", "weight", "min_count", "max_memory", "max_feature_age", "negative_rate"}) {
    json[name] = history[name];
  }
  json["keys"] = model.size().keys;
  json["waiting_keys"] = model.size().waiting;
  json["bytes"] = model.size().bytes;

  const std::vector<TableFeature> features = model.features();
  Coverage coverage = model.runs.empty() ? Coverage() : model.runs.back().coverage;
  coverage.resize(features.size());
  Json listed = coverage_report(coverage, features);
  for (size_t f = 0; f < features.size(); ++f) {
    listed[f]["keyed_as"] = features[f].feature->space_name();
    listed[f]["keys"] = features[f].size.keys;
    listed[f]["bytes"] = features[f].size.bytes;
  }
  json["features"] = std::move(listed);
  Json& runs = json["runs"] = Json::array();
  for (size_t run = 0; run < model.runs.size(); ++run) {
    runs.push_back(run_report(model, run, features));
  }
  return json;
}

}  // namespace tidemill::model
