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

constexpr const char* kDescription = "model.json";

std::shared_ptr<Model> read_model(const Generation& generation, int threads, NetworkMaker* maker) {
  std::string text(generation.file(kDescription).bytes, '\0');
  generation.read(kDescription, [&](const ReadBytes& read) {
    read(std::as_writable_bytes(std::span(text)));
    return true;
  });
  std::shared_ptr<Model> model;
  StoredFiles files(generation);
  try {
    const Json json = Json::parse(text);
    model = (json.contains("embeddings") ? network_from_json : learner_from_json)(json, files);
    history_from_json(json, model->features().size(), *model);
  } catch (const std::exception& error) {
    generation.fail_damaged(kDescription, error.what());
  }
  if (maker != nullptr && dynamic_cast<Network*>(model.get()) != nullptr) maker->start();
  files.read_all(threads);
  return model;
}

std::shared_ptr<Model> read_latest(const io::Location& folder, int threads, NetworkMaker* maker) {
  constexpr int kAttempts = 20;
  for (int attempt = 1;; ++attempt) {
    const Generation generation(folder);
    try {
      std::shared_ptr<Model> model = read_model(generation, threads, maker);
      model->ancestor = {folder.identity(), generation.name()};
      return model;
    } catch (const Error&) {
      if (attempt == kAttempts || current_generation(folder) == generation.name()) throw;
    }
  }
}

}  // namespace

std::shared_ptr<Model> load_checkpoint(const io::Location& folder, int threads,
                                       NetworkMaker* maker) {
  std::shared_ptr<Model> model = read_latest(folder, thread_count(threads), maker);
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
  files.store(kDescription, [text = to_text(json) + "\n"](const WriteBytes& write) {
    write(std::as_bytes(std::span(text)));
  });

  const bool in_place = ancestor && ancestor->folder == folder.identity();
  GenerationWriter writer(folder, in_place ? std::optional(ancestor->generation) : std::nullopt);
  files.write_all(writer, thread_count(threads));
  writer.commit(model.format_version());
  return in_place ? Ancestor{folder.identity(), writer.name()} : ancestor;
}

}  // namespace tidemill::model
