#pragma once

#include <memory>
#include <vector>

#include "model/minibatch.h"
#include "model/scorer.h"

namespace tidemill::model {

// What scoring a network takes, whichever runtime has its dense layers.
class NetworkScorer : public Scorer {
 public:
  explicit NetworkScorer(const Inputs& inputs)
      : Scorer(inputs), inputs_(std::make_shared<Inputs>(inputs)) {}

  std::span<const float> logits(const KeyedRows& rows) final;
  std::vector<float> probabilities(const KeyedRows& rows) final;

 protected:
  virtual void score(const KeyedRows& rows, std::span<float> probabilities) = 0;

  const std::shared_ptr<const Inputs>& inputs() const { return inputs_; }

 private:
  std::shared_ptr<const Inputs> inputs_;
  std::vector<float> logits_;
};

}  // namespace tidemill::model
