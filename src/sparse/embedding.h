#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "sparse/initializer.h"
#include "sparse/pooling.h"
#include "sparse/schema.h"
#include "sparse/table.h"
#include "sparse/updater.h"

namespace tidemill::sparse {

// The gradient of each distinct key of a batch.
struct Gradient {
  std::shared_ptr<const Bags> bags;
  std::unique_ptr<float[]> sums;  // NOLINT(*-avoid-c-arrays): a vector would be zeroed first.
};

// A table of vectors, and how a batch reads and trains them: the engine of one operator. A row is
// the vector, then its updater's state. Threads may share one that is not being trained.
class Embedding {
 public:
  Embedding(Schema schema, const PoolingSpec& spec);

  const Schema& schema() const { return schema_; }
  const PoolingSpec& spec() const { return spec_; }
  const Updater& updater() const { return updater_; }
  const Initializer& initializer() const { return initializer_; }
  Table& table() const { return *table_; }
  // Whether the table holds anything but first values.
  bool learned() const { return learned_; }
  void mark_learned() { learned_ = true; }

  // Fails for another rule once the table has learned.
  void set_updater(const Updater& updater);
  void set_initializer(const Initializer& initializer);
  // Takes the table of an embedding like this one, with the updater and seed that made it.
  void take_table(Embedding& other);
  void clear();

  // Without `adding`, an unknown key reads as zeros. Returns how many of each feature's values had
  // no row.
  std::vector<uint32_t> forward(Pooling& pooling, bool adding, float* out, const Team& offered);
  Gradient backward(const Pooling& pooling, const float* gradient, const Team& team) const;
  // Updates each key once, by the sum of all its gradients.
  void step(std::span<const Gradient* const> gradients, const Team& offered);
  void step(const KeyGradients& gradients, const Team& team);

 private:
  void attach_initializer();
  void step_merged(const RowBatch& found, std::span<float* const> firsts);

  Schema schema_;
  PoolingSpec spec_;
  Updater updater_{.kind = Updater::Kind::kSgd, .learning_rate = 1};
  Initializer initializer_;
  std::unique_ptr<Table> table_;
  bool learned_ = false;
};

}  // namespace tidemill::sparse
