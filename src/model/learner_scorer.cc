#include <algorithm>

#include "base/error.h"
#include "model/learner_model.h"
#include "model/scorer.h"
#include "sparse/keyer.h"

namespace tidemill::model {
namespace {

class LearnerScorer final : public Scorer {
 public:
  explicit LearnerScorer(const LearnerModel& model)
      : model_(model), keyer_(model.schema), learner_(model.spec) {}

  std::span<const float> logits(const io::Batch& batch) override {
    keyer_.key(batch.size(), [&](const std::string& name) { return batch.column(name); }, keys_);
    const sparse::Table::Lease lease = model_.table->find(keys_, found_);
    examples_.assign(keys_, found_, learner_.needs_features());
    logits_.resize(batch.size());
    learner_.score(examples_, model_.bias, logits_);
    const auto bad =
        std::ranges::find_if(logits_, [](float logit) { return !std::isfinite(logit); });
    if (bad != logits_.end()) {
      throw RowError(bad - logits_.begin(), "the model's score is not finite");
    }
    return logits_;
  }

  std::vector<float> probabilities(const io::Batch& batch) override {
    std::vector<float> result(batch.size());
    std::ranges::transform(logits(batch), result.begin(), sigmoid);
    return result;
  }

  void add_coverage_to(Coverage& coverage) const override {
    add_coverage(keys_, found_, keys_.rows, coverage);
  }

 private:
  const LearnerModel& model_;
  sparse::Keyer keyer_;
  Learner learner_;
  sparse::KeyBatch keys_;
  sparse::RowBatch found_;
  Examples examples_;
  std::vector<float> logits_;
};

}  // namespace

std::unique_ptr<Scorer> LearnerModel::make_scorer(int /*threads*/) const {
  return std::make_unique<LearnerScorer>(*this);
}

}  // namespace tidemill::model
