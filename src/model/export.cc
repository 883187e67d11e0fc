#include "model/export.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "model/export_check.h"
#include "model/exported_model.h"
#include "model/learner_model.h"
#include "model/model_json.h"
#include "model/stored_files.h"

namespace tidemill::model {
namespace {

// Keeps the first `leading` floats of each row, and the vector.
Json describe_table(const NamedTable& named, uint32_t leading, sparse::Segment vector,
                    uint32_t bits, StoredFiles& files) {
  std::vector<uint32_t> kept(leading + vector.width);
  std::iota(kept.begin(), kept.begin() + leading, 0);
  std::iota(kept.begin() + leading, kept.end(), vector.offset);
  Json json = {{"name", named.name}, {"separator", named.schema->separator}};
  json.update(schema_to_json(*named.schema));
  json.update(files.freeze_table(*named.table, kept,
                                 sparse::RowCoding::with_bits(bits, leading, vector.width)));
  return json;
}

void describe_learner(const LearnerModel& model, uint32_t bits, StoredFiles& files, Json& json) {
  json["settings"]["factors"] = model.spec.factors;
  json["bias"] = {model.bias.learned[0], model.bias.offset, model.bias.correction};
  json["tables"].push_back(
      describe_table(model.tables().front(), 1, model.spec.factor_segment(), bits, files));
}

void describe_network(const Network& network, uint32_t bits, StoredFiles& files, Json& json) {
  const Json trained = network.settings_report();
  if (trained.contains("module")) json["settings"]["module"] = trained["module"];
  json["casts"] = casts_to_json(network.casts);
  for (size_t t = 0; const NamedTable& named : network.tables()) {
    const sparse::PoolingSpec& spec = network.embeddings[t++].second->spec();
    json["tables"].push_back(describe_table(named, 0, {0, spec.width}, bits, files));
    json["tables"].back().update(pooling_to_json(spec));
  }
  files.store_text(kGraphFile, network.dense->to_onnx());
}

Json describe(const Model& model, const ExportOptions& options, StoredFiles& files) {
  if (options.bits != 8 && options.bits != 32) fail("bits must be 8 or 32, not {}", options.bits);
  const auto bits = static_cast<uint32_t>(options.bits);
  Json json = {{"settings",
                {{"model", model.kind()},
                 {"version", options.version ? Json(*options.version) : Json()},
                 {"bits", bits}}},
               {"tables", Json::array()}};
  if (const auto* const network = dynamic_cast<const Network*>(&model)) {
    describe_network(*network, bits, files, json);
  } else {
    describe_learner(dynamic_cast<const LearnerModel&>(model), bits, files, json);
  }
  History history = model;
  for (size_t run = 0; run + 1 < history.runs.size(); ++run) {
    history.runs[run].coverage.clear();
    history.runs[run].bands.clear();
  }
  json.update(history_to_json(history));
  return json;
}

}  // namespace

void check_version(std::string_view version) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (trim(version).empty() || version.size() > 128 || !std::ranges::all_of(version, is_plain)) {
    fail("a version is 1 to 128 ASCII characters without quotes or backslashes, and not {}",
         quote(version));
  }
}

Json export_model(const Model& model, const io::Location& folder, const io::Dataset* sample,
                  const ExportOptions& options, GraphCompiler compile, Progress& progress) {
  const int threads = thread_count(options.threads);
  if (options.version) check_version(*options.version);
  check_destination(folder, Format::kExport);
  ExportCheck check(model, sample, options, progress);
  StoredFiles files;
  files.store_text(kDescriptionFile, to_text(describe(model, options, files)) + "\n");
  if (options.bits == 8 && model.kind() == "lr") {
    progress.note("Logistic regression has no vectors to round, so 8 bits change nothing.");
  }

  GenerationWriter writer(folder, Format::kExport, ExportedModel::kFormatVersion);
  files.write_all(writer, threads);
  const std::shared_ptr<ExportedModel> exported =
      read_export(writer.written(), compile, threads, /*with_sample=*/false);
  const ExportCheck::Result result = check.run(*exported);
  StoredFiles last;
  last.store_text(kSampleFile, to_text(sample_to_json(result.sample)) + "\n");
  last.write_all(writer, 1);
  writer.commit();

  const Generation written = writer.written();
  Json report = {{"out", folder.name()}, {"checksum", written.checksum()}};
  report.update(*exported->settings);
  report["keys"] = exported->size().keys;
  report["bytes"] = written.bytes();
  report["rows_checked"] = result.rows;
  report["largest_difference"] = result.largest_difference;
  return report;
}

}  // namespace tidemill::model
