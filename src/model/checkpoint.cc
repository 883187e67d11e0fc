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

std::shared_ptr<Model> read_model(const Generation& generation, int threads, NetworkMaker* maker) {
  if (generation.format() != Format::kCheckpoint) {
    fail("{} is an export, which can only score; use the model that it was made from",
         generation.folder().name());
  }
  std::shared_ptr<Model> model;
  StoredFiles files(generation);
  read_json(generation, kDescriptionFile, [&](const Json& json) {
    model = (json.contains("embeddings") ? network_from_json : learner_from_json)(json, files);
    history_from_json(json, model->features().size(), *model);
  });
  if (maker != nullptr && dynamic_cast<Network*>(model.get()) != nullptr) maker->start();
  files.read_all(threads);
  return model;
}

}  // namespace

std::shared_ptr<Model> load_checkpoint(const io::Location& folder, int threads,
                                       NetworkMaker* maker) {
  std::shared_ptr<Model> model;
  with_latest_generation(folder, [&](const Generation& generation) {
    model = read_model(generation, thread_count(threads), maker);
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

std::optional<Ancestor> save_checkpoint(const Model& model, const std::optional<Ancestor>& ancestor,
                                        const io::Location& folder, int threads) {
  StoredFiles files;
  Json json = model.store(files);
  json.update(history_to_json(model));
  files.store_text(kDescriptionFile, to_text(json) + "\n");

  const bool in_place = ancestor && ancestor->folder == folder.identity();
  GenerationWriter writer(folder, Format::kCheckpoint, model.format_version(),
                          in_place ? std::optional(ancestor->generation) : std::nullopt);
  files.write_all(writer, thread_count(threads));
  writer.commit();
  return in_place ? Ancestor{folder.identity(), writer.name()} : ancestor;
}

}  // namespace tidemill::model
