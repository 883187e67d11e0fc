#pragma once

#include <span>
#include <vector>

#include "base/progress.h"
#include "io/batch.h"
#include "model/model.h"
#include "sparse/keyer.h"

namespace tidemill::model {

// The one path from cells to scores. A key that the model does not know adds nothing. Holds scratch
// memory: use one per thread.
class Scorer {
 public:
  explicit Scorer(const Model& model) : model_(model), keyer_(model.schema), learner_(model.spec) {}

  // Valid until the next call. Throws RowError.
  std::span<const float> logits(const io::Batch& batch);
  std::vector<float> probabilities(const io::Batch& batch);
  // Adds the last batch.
  void add_coverage_to(Coverage& coverage) const;

 private:
  const Model& model_;
  sparse::Keyer keyer_;
  Learner learner_;
  sparse::KeyBatch keys_;
  sparse::RowBatch found_;
  Examples examples_;
  std::vector<float> logits_;
};

// Says which features have far more unknown values than they had in training, as they do when ids
// are spelled another way.
void note_unfamiliar_data(const Model& model, const Coverage& coverage, Progress& progress);

}  // namespace tidemill::model
