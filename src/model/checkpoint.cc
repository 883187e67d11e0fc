#include "model/checkpoint.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/parallel.h"
#include "model/learner_model.h"
#include "model/model_json.h"
#include "model/network.h"
#include "model/stored_files.h"

namespace tidemill::model {
namespace {

std::shared_ptr<Model> read_model(const Generation& generation, int threads, NetworkMaker* maker,
                                  sparse::Shard shard) {
  if (generation.format() != Format::kCheckpoint) {
    fail("{} is an export, which can only score; use the model that it was made from",
         generation.folder().name());
  }
  std::shared_ptr<Model> model;
  StoredFiles files(generation, shard);
  read_json(generation, kDescriptionFile, [&](const Json& json) {
    model = (json.contains("embeddings") ? network_from_json : learner_from_json)(json, files);
    history_from_json(json, model->features().size(), *model);
  });
  if (maker != nullptr && dynamic_cast<Network*>(model.get()) != nullptr) maker->start();
  files.read_all(threads);
  return model;
}

}  // namespace

std::shared_ptr<Model> load_checkpoint(const io::Location& folder, int threads, NetworkMaker* maker,
                                       sparse::Shard shard) {
  std::shared_ptr<Model> model;
  with_latest_generation(folder, [&](const Generation& generation) {
    model = read_model(generation, thread_count(threads), maker, shard);
    model->ancestor = {folder.identity(), generation.name()};
  });
  if (maker == nullptr) return model;
  std::shared_ptr<Network> network = maker->given();
  auto* const stored = dynamic_cast<Network*>(model.get());
  if (stored == nullptr) {
    if (network) fail("{} is an {} model, which takes no module", folder.name(), model->kind());
    return model;
  }
  if (!network && stored->name == kOwnModule) {
    fail(
        "{} was trained from a PyTorch module of class {}, and a model holds no code; in Python, "
        "give that module: tm.load(path, module=...) or PyTorchEstimator(module=..., "
        "model_in_path=...)",
        folder.name(), stored->settings_report().value("module", ""));
  }
  if (!network) network = maker->rebuild(stored->name, stored->stored_recipe);
  network->require_fit(*stored, folder.name());
  network = maker->vacate();
  network->restore(*stored);
  return network;
}

void load_rows(const Generation& generation, sparse::Shard shard, Model& model, int threads) {
  StoredFiles files(generation, shard);
  read_json(generation, kDescriptionFile, [&](const Json& json) {
    for (size_t at = 0; const NamedTable& named : model.tables()) {
      // An embedding that had not learned may have been cleared for another updater.
      const Json& stored = json.contains("embeddings") ? json["embeddings"].at(at++) : json;
      named.table->is_hollow() ? files.restore_table(stored, *named.table)
                               : files.skip_table(stored);
    }
  });
  files.read_all(threads);
}

void write_checkpoint(const Model& model, StoredFiles& files, GenerationWriter& writer,
                      int threads) {
  Json json = model.store(files);
  json.update(history_to_json(model));
  files.store_text(kDescriptionFile, to_text(json) + "\n");
  files.write_all(writer, thread_count(threads));
}

std::optional<std::string> generation_to_replace(const std::optional<Ancestor>& ancestor,
                                                 const io::Location& folder) {
  if (!ancestor || ancestor->folder != folder.identity()) return std::nullopt;
  return ancestor->generation;
}

std::optional<Ancestor> save_checkpoint(const Model& model, const std::optional<Ancestor>& ancestor,
                                        const io::Location& folder, int threads) {
  const std::optional<std::string> replaced = generation_to_replace(ancestor, folder);
  GenerationWriter writer(folder, Format::kCheckpoint, model.format_version(), replaced);
  StoredFiles files;
  write_checkpoint(model, files, writer, threads);
  writer.commit();
  return replaced ? Ancestor{folder.identity(), writer.name()} : ancestor;
}

}  // namespace tidemill::model
