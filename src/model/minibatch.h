#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "model/coverage.h"
#include "model/inputs.h"
#include "sparse/embedding.h"

namespace tidemill::model {

// The rows of one step of a network, ready for its operators. Not thread-safe.
class Minibatch {
 public:
  Minibatch(std::shared_ptr<const Inputs> inputs, KeyedRows rows);

  uint32_t size() const { return size_; }
  // Roughly its memory, in keys and numbers.
  size_t values() const { return values_; }
  const Targets& targets() const { return targets_; }

  // Both fail for an operator that is not among the inputs.
  const std::shared_ptr<const sparse::Bags>& bags(const sparse::Schema& schema) const;
  std::span<const double> numbers(const Cast& cast) const;

  // As Embedding::forward(), remembering what was unseen.
  void pool(sparse::Embedding& embedding, sparse::Pooling& pooling, bool adding, float* out,
            const Team& team);
  // `coverage` has the embedding's features.
  void add_coverage(const sparse::Embedding& embedding, std::span<FeatureCoverage> coverage) const;

 private:
  std::shared_ptr<const Inputs> inputs_;
  uint32_t size_;
  size_t values_;
  std::vector<std::shared_ptr<const sparse::Bags>> bags_;
  std::vector<std::vector<double>> numbers_;
  Targets targets_;
  std::map<const sparse::Embedding*, std::vector<uint32_t>> unseen_;
};

}  // namespace tidemill::model
