#include "model/model_json.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace tidemill::model {
namespace {

// Each struct lists its members once, and the two visitors below store or restore them.

template <class Q, class Visit>
  requires std::is_same_v<std::remove_const_t<Q>, Quality>
void members(Q& quality, Visit visit) {
  visit("rows", quality.rows);
  visit("positives", quality.positives);
  visit("auc", quality.auc);
  visit("log_loss", quality.log_loss);
  visit("calibration", quality.calibration);
}

template <class R, class Visit>
  requires std::is_same_v<std::remove_const_t<R>, Run>
void members(R& run, Visit visit) {
  visit("started", run.started);
  visit("data", run.data);
  visit("seconds", run.seconds);
  visit("epochs", run.epochs);
  visit("rows", run.rows);
  visit("negative_rate", run.negative_rate);
  visit("sampled_at", run.sampled_at);
  visit("keys", run.keys);
  visit("keys_added", run.keys_added);
  visit("keys_expired", run.keys_expired);
  visit("keys_evicted", run.keys_evicted);
}

template <class M, class Visit>
  requires std::is_same_v<std::remove_const_t<M>, History>
void members(M& model, Visit visit) {
  visit("label", model.layout.label);
  visit("weight", model.layout.weight);
  visit("columns", model.layout.columns);
  visit("header", model.layout.header);
  visit("delimiter", model.layout.delimiter);
  visit("quoting", model.layout.quoting);
  visit("min_count", model.retention.limits.min_count);
  visit("max_memory", model.retention.limits.max_bytes);
  visit("max_feature_age", model.retention.max_feature_age);
  visit("negative_rate", model.retention.negative_rate);
}

struct Store {
  Json& json;

  template <class T>
  void operator()(const char* name, const T& value) const {
    json[name] = value;
  }
  template <class T>
  void operator()(const char* name, const std::optional<T>& value) const {
    json[name] = value ? Json(*value) : Json();
  }
};

struct Restore {
  const Json& json;

  template <class T>
  void operator()(const char* name, T& value) const {
    json.at(name).get_to(value);
  }
  template <class T>
  void operator()(const char* name, std::optional<T>& value) const {
    if (!json.at(name).is_null()) value = json.at(name).get<T>();
  }
};

}  // namespace

Json stored_run(const Run& run) {
  Json json = run_to_json(run);
  json["first_stamp"] = run.first_stamp;
  Json& coverage = json["coverage"] = Json::array();
  for (const FeatureCoverage& c : run.coverage) {
    coverage.push_back({c.rows, c.missing_rows, c.values, c.unseen_values, c.capped_rows,
                        c.keys_added, c.keys_expired});
  }
  return json;
}

Run restored_run(const Json& json, size_t features) {
  Run run;
  members(run, Restore{json});
  members(run.progressive, Restore{json.at("progressive")});
  run.steps = json.value("steps", uint64_t{0});
  run.kept_epoch = json.value("kept_epoch", 0U);
  for (const Json& quality : json.value("validation", Json::array())) {
    members(run.validation.emplace_back(), Restore{quality});
  }
  if (json.contains("schedule")) json["schedule"].get_to(run.schedule);
  for (const Json& band : json.value("bands", Json::array())) {
    run.bands.push_back({band.at(0), band.at(1), band.at(2)});
  }
  json.at("first_stamp").get_to(run.first_stamp);
  for (const Json& c : json.at("coverage")) {
    run.coverage.push_back({c.at(0), c.at(1), c.at(2), c.at(3), c.at(4)});
    if (c.size() == 5) continue;
    c.at(5).get_to(run.coverage.back().keys_added);
    c.at(6).get_to(run.coverage.back().keys_expired);
  }
  if (!run.coverage.empty() && run.coverage.size() != features) fail("a run lacks features");
  return run;
}

Json quality_to_json(const Quality& quality) {
  Json json;
  members(quality, Store{json});
  return json;
}

Json run_to_json(const Run& run) {
  Json json;
  members(run, Store{json});
  json["progressive"] = quality_to_json(run.progressive);
  if (run.steps > 0) json["steps"] = run.steps;
  for (const Quality& quality : run.validation) {
    json["validation"].push_back(quality_to_json(quality));
  }
  if (run.kept_epoch > 0) json["kept_epoch"] = run.kept_epoch;
  if (!run.schedule.empty()) json["schedule"] = run.schedule;
  for (const Band& band : run.bands) {
    json["bands"].push_back({band.weight, band.positive, band.predicted});
  }
  return json;
}

Json history_to_json(const History& history) {
  Json json;
  members(history, Store{json});
  for (const auto& [column, note] : history.layout.feature_notes) {
    json["retrieved"][column] = note;
  }
  Json& runs = json["runs"] = Json::array();
  for (const Run& run : history.runs) runs.push_back(stored_run(run));
  return json;
}

void history_from_json(const Json& json, size_t features, History& history) {
  members(history, Restore{json});
  if (json.contains("retrieved")) json["retrieved"].get_to(history.layout.feature_notes);
  for (const Json& run : json.at("runs")) history.runs.push_back(restored_run(run, features));
}

Json schema_to_json(const sparse::Schema& schema) {
  Json features = Json::array();
  for (const sparse::Feature& feature : schema.features) {
    Json& fields = features.emplace_back(Json::array());
    for (const sparse::Field& field : feature.fields) {
      fields.push_back(Json::array({field.column, field.alias}));
    }
  }
  return {{"features", std::move(features)}, {"numeric", schema.numeric}};
}

sparse::Schema schema_from_json(const Json& json) {
  sparse::Schema schema{.numeric = json.at("numeric")};
  for (const Json& fields : json.at("features")) {
    sparse::Feature& feature = schema.features.emplace_back();
    for (const Json& field : fields) feature.fields.push_back({field.at(0), field.at(1)});
    if (feature.fields.empty()) fail("a feature has no columns");
  }
  if (schema.features.empty() || schema.features.size() > sparse::kMaxFeatures) {
    fail("it has {} features", schema.features.size());
  }
  return schema;
}

std::string to_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace tidemill::model
