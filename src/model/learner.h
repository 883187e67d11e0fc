#pragma once

#include <array>
#include <cmath>
#include <memory>
#include <span>
#include <vector>

#include "model/examples.h"
#include "model/interactions.h"
#include "model/learner_spec.h"
#include "model/targets.h"

namespace tidemill::model {

inline float sigmoid(float logit) { return 1 / (1 + std::exp(-logit)); }

// What every example shares.
struct Bias {
  // A weight and its updater's state.
  std::array<float, 3> learned{};
  // Fixed by the first run, so that a model trained on sampled rows starts as near to the true rate
  // as to the sampled one.
  float offset = 0;
  // From the Leveller. It is added when scoring, and not when learning.
  float correction = 0;
};

// Scores examples, and learns from them one at a time by the log loss: logistic regression, plus
// the Interactions of FM or FFM. Holds scratch memory: use one per thread.
//
// Several learners may update the same table rows at once, without locks (Niu et al., "Hogwild!",
// 2011). Two updates of one weight can then overlap and one be lost, which training tolerates.
class Learner {
 public:
  explicit Learner(const LearnerSpec& spec);

  bool needs_features() const { return spec_.kind == LearnerSpec::Kind::kFfm; }

  void score(const Examples& examples, const Bias& bias, std::span<float> logits);
  // The rows hold the share `negative_rate` of the negatives. The model itself stays on the true
  // scale, so no scoring path has anything to correct. `logits` gets each row's score from before
  // its update, and `after_update` is told the score after it for the rows in `watched`, which
  // ascend. Throws RowError if training diverges.
  void learn(const Examples& examples, const Targets& targets, double negative_rate, Bias& bias,
             std::span<float> logits, std::span<const uint32_t> watched = {},
             std::span<float> after_update = {});

 private:
  template <bool kForWriting>
  float logit(const Examples& examples, size_t row, const Bias& bias);
  void update_linear(std::span<float* const> rows, bool may_repeat, float gradient);

  LearnerSpec spec_;
  sparse::Segment factors_;
  size_t row_bytes_;
  std::unique_ptr<Interactions> interactions_;
  std::vector<const float*> ones_;
};

}  // namespace tidemill::model
