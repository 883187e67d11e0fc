#pragma once

#include <span>
#include <vector>

#include "base/progress.h"
#include "io/batch.h"
#include "model/model.h"

namespace tidemill::model {

// The one path from cells to scores. A key that the model does not know adds nothing. Holds scratch
// memory: use one per thread.
class Scorer {
 public:
  virtual ~Scorer() = default;

  // Valid until the next call. Both throw RowError.
  virtual std::span<const float> logits(const io::Batch& batch) = 0;
  virtual std::vector<float> probabilities(const io::Batch& batch) = 0;
  // Adds the last batch.
  virtual void add_coverage_to(Coverage& coverage) const = 0;
};

// Says which features have far more unknown values than they had in training, as they do when ids
// are spelled another way.
void note_unfamiliar_data(const Model& model, const Coverage& coverage, Progress& progress);

}  // namespace tidemill::model
