#pragma once

#include <span>
#include <vector>

#include "base/progress.h"
#include "io/batch.h"
#include "model/inputs.h"
#include "model/predictor.h"

namespace tidemill::model {

// The one path from cells to scores. A key that the model does not know adds nothing. Holds scratch
// memory: use one per thread.
class Scorer {
 public:
  explicit Scorer(const Inputs& inputs) : reader_(inputs) {}
  virtual ~Scorer() = default;

  // What these four return is valid until their next call. They throw RowError.
  const KeyedRows& read(const io::Batch& batch);
  const KeyedRows& read(int64_t rows, const sparse::ColumnFinder& find, size_t most_keys);
  virtual std::span<const float> logits(const KeyedRows& rows) = 0;
  virtual std::vector<float> probabilities(const KeyedRows& rows) = 0;

  // Adds the rows that were last scored, which must still exist.
  virtual void add_coverage_to(Coverage& coverage) const = 0;

  // Does now what would make the first batches slow.
  virtual void warm_up() {}

 private:
  InputReader reader_;
  KeyedRows rows_;
};

// Says which features have far more unknown values than they had in training, as they do when ids
// are spelled another way.
void note_unfamiliar_data(const Predictor& model, const Coverage& coverage, Progress& progress);

}  // namespace tidemill::model
