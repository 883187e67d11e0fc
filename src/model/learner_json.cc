#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "model/learner_model.h"
#include "model/model_json.h"
#include "model/stored_files.h"

namespace tidemill::model {
namespace {

constexpr const char* kProbeKeys = "probes.bin";

Json store_probes(const Leveller& leveller, StoredFiles& files) {
  Json json = Json::array();
  decltype(Probe::keys) keys;
  for (const auto& [number, probe] : leveller.probes) {
    json.push_back({number, probe.logit, probe.weight, probe.keys.size()});
    keys.insert(keys.end(), probe.keys.begin(), probe.keys.end());
  }
  files.store(kProbeKeys, [keys = std::move(keys)](const WriteBytes& write) {
    write(std::as_bytes(std::span(keys)));
  });
  return json;
}

void restore_probes(const Json& json, StoredFiles& files, LearnerModel& model) {
  uint64_t keys_left = files.size(kProbeKeys) / sizeof(Probe().keys[0]);
  for (const Json& stored : json) {
    const uint64_t keys = stored.at(3);
    if (keys > keys_left) fail("its probes do not match {}", kProbeKeys);
    keys_left -= keys;
    (model.leveller.probes[stored.at(0)] = {stored.at(1), stored.at(2)}).keys.resize(keys);
  }
  files.restore(kProbeKeys, [&model](const ReadBytes& read) {
    for (auto& [number, probe] : model.leveller.probes) {
      read(std::as_writable_bytes(std::span(probe.keys)));
      for (const auto& [feature, key] : probe.keys) {
        if (feature >= model.spec.features) return false;
      }
    }
    return true;
  });
}

}  // namespace

Json LearnerModel::settings_report() const {
  return {{"model", spec.name()},
          {"factors", spec.factors},
          {"updater", spec.updater.to_string()},
          {"factor_updater", spec.factors > 0 ? Json(spec.factor_updater.to_string()) : Json()},
          {"seed", spec.seed},
          {"bias_correction", bias.correction}};
}

Json LearnerModel::store(StoredFiles& files) const {
  if (!std::ranges::all_of(bias.learned, [](float value) { return std::isfinite(value); })) {
    fail("training diverged: the bias is NaN or infinite");
  }
  Json json = settings_report();
  if (spec.factors == 0) json.erase("factor_updater");
  json["bias"] = bias.learned;
  json["bias_offset"] = bias.offset;
  json["rows_learned"] = leveller.rows;
  json["positives_learned"] = leveller.positives;
  json.update(schema_to_json(schema));
  json.update(files.store_table(*table));
  json["probes"] = store_probes(leveller, files);
  return json;
}

std::unique_ptr<Model> learner_from_json(const Json& json, StoredFiles& files) {
  sparse::Schema schema = schema_from_json(json);
  auto spec = LearnerSpec::named(json.at("model").get<std::string>(), schema.features.size());
  json.at("factors").get_to(spec.factors);
  json.at("seed").get_to(spec.seed);
  spec.validate();
  spec.set_updater(json.at("updater").get<std::string>());
  if (spec.factors > 0) spec.set_factor_updater(json.at("factor_updater").get<std::string>());

  auto model = std::make_unique<LearnerModel>(std::move(schema), spec);
  json.at("bias").get_to(model->bias.learned);
  json.at("bias_offset").get_to(model->bias.offset);
  json.at("bias_correction").get_to(model->bias.correction);
  json.at("rows_learned").get_to(model->leveller.rows);
  json.at("positives_learned").get_to(model->leveller.positives);
  files.restore_table(json, *model->table);
  restore_probes(json.at("probes"), files, *model);
  return model;
}

}  // namespace tidemill::model
