#include "model/exported_model.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "model/learner_scorer.h"
#include "model/model_json.h"
#include "model/stored_files.h"

namespace tidemill::model {
namespace {

void read_table(const Json& json, StoredFiles& files, ExportedModel& model) {
  ExportedModel::Table& table = model.tables.emplace_back();
  json.at("name").get_to(table.name);
  table.schema = schema_from_json(json);
  json.at("separator").get_to(table.schema.separator);
  const auto bits = model.settings->at("bits").get<uint32_t>();
  sparse::RowCoding coding;
  if (json.contains("layout")) {
    table.pooling = pooling_from_json(json);
    coding = sparse::RowCoding::with_bits(bits, 0, table.pooling.width);
  } else {
    LearnerSpec spec = LearnerSpec::named(model.kind(), table.schema.features.size());
    model.settings->at("factors").get_to(spec.factors);
    spec.validate();
    spec.stateless = true;
    model.learner = spec;
    coding = sparse::RowCoding::with_bits(bits, 1, spec.factor_segment().width);
  }
  table.rows = std::make_unique<sparse::FrozenTable>(table.schema.space_count(), coding);
  files.map_table(json, *table.rows);
}

void read_description(const Json& json, StoredFiles& files, ExportedModel& model) {
  model.settings = std::make_shared<Json>(json.at("settings"));
  std::ignore = model.kind();
  if (!model.settings->at("version").is_null()) model.settings->at("version").get_to(model.version);
  for (const Json& table : json.at("tables")) read_table(table, files, model);
  if (model.learner) {
    if (model.tables.size() != 1) fail("a learner has one table");
    const Json& bias = json.at("bias");
    model.bias = {{bias.at(0)}, bias.at(1), bias.at(2)};
  } else {
    model.casts = casts_from_json(json.at("casts"));
  }
  history_from_json(json, model.features().size(), model);
}

}  // namespace

std::string ExportedModel::kind() const { return settings->at("model"); }

std::vector<ScoredTable> ExportedModel::scored_tables() const {
  std::vector<ScoredTable> all;
  all.reserve(tables.size());
  for (const Table& table : tables) all.push_back({table.name, &table.schema, table.rows.get()});
  return all;
}

Inputs ExportedModel::inputs() const {
  Inputs all;
  for (const Table& table : tables) all.add(table.schema);
  for (const auto& [ignored, cast] : casts) all.add(cast);
  return all;
}

std::unique_ptr<Scorer> ExportedModel::make_scorer(int /*threads*/) const {
  return learner ? make_learner_scorer(tables[0].schema, *learner, *tables[0].rows, bias)
                 : make_graph_scorer(*this, scored_tables());
}

Json ExportedModel::settings_report() const {
  Json json = {{"export", true}, {"checksum", checksum}};
  json.update(*settings);
  return json;
}

void ExportedModel::check_sample(Scorer& scorer) const {
  // Wider than the exporter's own check, since another processor rounds differently.
  constexpr double kTolerance = 1e-4;
  const double difference = largest_difference(sample.scores, scorer.probabilities(sample.rows));
  if (difference > kTolerance) {
    fail("{} scores its sample rows up to {:.2g} away from where it did when it was exported",
         source, difference);
  }
}

std::shared_ptr<ExportedModel> read_export(const Generation& generation, GraphCompiler compile,
                                           int threads, bool with_sample) {
  if (generation.format() != Format::kExport) {
    fail("{} is a checkpoint and not an export; make one with: tidemill export MODEL --out DIR",
         generation.folder().name());
  }
  auto model = std::make_shared<ExportedModel>();
  model->checksum = generation.checksum();
  model->source = generation.folder().name();
  model->compile = compile;
  StoredFiles files(generation);
  read_json(generation, kDescriptionFile,
            [&](const Json& json) { read_description(json, files, *model); });
  if (with_sample) {
    read_json(generation, kSampleFile,
              [&](const Json& json) { model->sample = sample_from_json(json, model->inputs()); });
  }
  if (!model->learner) model->onnx = generation.read_whole(kGraphFile);
  files.read_all(threads);
  return model;
}

}  // namespace tidemill::model
