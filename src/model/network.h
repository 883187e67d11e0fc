#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/minibatch.h"
#include "model/model.h"

namespace tidemill::model {

// A parameter, a buffer, or the updater's state of a parameter.
struct DenseTensor {
  std::string name;
  // As PyTorch names it: float32, int64, ...
  std::string type;
  std::vector<int64_t> shape;
  // For state, the rule that it belongs to. Otherwise empty.
  std::string updater;
  std::string bytes;
};

void refuse_nan(const std::vector<DenseTensor>& tensors);

// All of a network but its operators: the way from their outputs to a probability for each row.
class DenseLayers {
 public:
  virtual ~DenseLayers() = default;

  // Thread-safe.
  virtual void score(const std::shared_ptr<Minibatch>& batch, int threads,
                     std::span<float> probabilities) = 0;

  // Before a run, gives every tensor and embedding its updater. Returns the frozen embeddings.
  virtual std::vector<std::string> prepare(int threads, uint32_t batch_size) = 0;
  // Its threads, if in this run they take every core.
  virtual std::optional<Team> crowd() = 0;
  // `seed` is for dropout and the like.
  virtual void forward(const std::shared_ptr<Minibatch>& batch, uint64_t seed,
                       std::span<float> probabilities) = 0;
  // Returns the loss of the last forward(), and updates everything if that is finite. The rows hold
  // the share `negative_rate` of the negatives.
  virtual double backward(double negative_rate, bool weighted) = 0;

  // The parameters that this run trains, valid while it lasts. They may be changed between steps,
  // if weights_changed() follows.
  virtual std::vector<std::span<float>> weights() = 0;
  virtual void weights_changed() = 0;

  virtual std::vector<DenseTensor> tensors() = 0;
  virtual void require_fit(const std::vector<DenseTensor>& tensors) = 0;
  virtual void set_tensors(const std::vector<DenseTensor>& tensors) = 0;
  // JSON: what a ready model is built from, or the name of the module's class.
  virtual std::string recipe() = 0;
  // With the inputs that docs/formats.md describes.
  virtual std::string to_onnx() = 0;
};

// The kind of a network that is a module of the user's own.
constexpr std::string_view kOwnModule = "module";

// Embedding operators under dense layers.
struct Network final : Model {
  // By their names in the module.
  using Embeddings = std::vector<std::pair<std::string, std::shared_ptr<sparse::Embedding>>>;
  using Casts = std::vector<std::pair<std::string, Cast>>;

  std::string kind() const override { return name; }
  std::vector<NamedTable> tables() const override;
  Inputs inputs() const override;
  std::unique_ptr<Scorer> make_scorer(int threads) const override;
  void start_run(const Run& run, int threads) override;
  void learn(std::unique_ptr<io::Source> source, int threads, Run& run,
             Progress& progress) override;
  // No later loss shows what the last step did.
  void finish_run() override { refuse_nan(dense->tensors()); }
  int format_version() const override { return 2; }
  Json store(StoredFiles& files) const override;
  Json settings_report() const override;

  // With other embeddings than before, it is another model, and forgets its history.
  void set_operators(Embeddings new_embeddings, Casts new_casts);
  void add_coverage(const Minibatch& batch, Coverage& coverage) const;
  void require_fit(const Network& stored, const std::string& source) const;
  // Takes all that `stored` has learned, and its history. They must fit.
  void restore(Network& stored);
  // Of a network with the same operators.
  void copy_history(const Network& other);

  // A ready model's name, or kOwnModule.
  std::string name;
  Embeddings embeddings;
  Casts casts;
  // A network that is only read from its checkpoint has no layers, and holds what it read of them.
  std::shared_ptr<DenseLayers> dense;
  std::vector<DenseTensor> stored_tensors;
  std::string stored_recipe;

  uint64_t seed = 0;
  uint64_t steps = 0;
  uint32_t batch_size = 256;
  // Not stored.
  bool shuffle = false;
  std::optional<uint32_t> report_interval;
  std::function<void()> after_step;
};

// Reads a Network's own part of a checkpoint.
std::unique_ptr<Model> network_from_json(const Json& json, StoredFiles& files);

// The parts of a network's description that its export has too.
Json pooling_to_json(const sparse::PoolingSpec& spec);
sparse::PoolingSpec pooling_from_json(const Json& json);
Json casts_to_json(const Network::Casts& casts);
Network::Casts casts_from_json(const Json& json);

// The first row whose value is no probability, if there is one, and a sentence about it.
std::optional<std::pair<size_t, std::string>> find_improbable(std::span<const float> values);

}  // namespace tidemill::model
