#include <algorithm>

#include "base/error.h"
#include "model/learner_model.h"
#include "model/learner_scorer.h"
#include "sparse/keyer.h"

namespace tidemill::model {
namespace {

class LearnerScorer final : public Scorer {
 public:
  LearnerScorer(const sparse::Schema& schema, const LearnerSpec& spec,
                const sparse::RowSource& table, const Bias& bias)
      : Scorer({{schema}}), table_(table), bias_(bias), learner_(spec) {}

  std::span<const float> logits(const KeyedRows& rows) override {
    keys_ = &rows.keys.front();
    const sparse::RowSource::Lease lease = table_.find(*keys_, found_);
    examples_.assign(*keys_, found_, learner_.needs_features());
    logits_.resize(rows.size);
    learner_.score(examples_, bias_, logits_);
    const auto bad =
        std::ranges::find_if(logits_, [](float logit) { return !std::isfinite(logit); });
    if (bad != logits_.end()) {
      throw RowError(bad - logits_.begin(), "the model's score is not finite");
    }
    return logits_;
  }

  std::vector<float> probabilities(const KeyedRows& rows) override {
    std::vector<float> result(rows.size);
    std::ranges::transform(logits(rows), result.begin(), sigmoid);
    return result;
  }

  void add_coverage_to(Coverage& coverage) const override {
    add_coverage(*keys_, found_, keys_->rows, coverage);
  }

 private:
  const sparse::RowSource& table_;
  const Bias& bias_;
  Learner learner_;
  const sparse::KeyBatch* keys_ = nullptr;
  sparse::RowBatch found_;
  Examples examples_;
  std::vector<float> logits_;
};

}  // namespace

std::unique_ptr<Scorer> LearnerModel::make_scorer(int /*threads*/) const {
  return make_learner_scorer(schema, spec, table->rows(), bias);
}

std::unique_ptr<Scorer> make_learner_scorer(const sparse::Schema& schema, const LearnerSpec& spec,
                                            const sparse::RowSource& table, const Bias& bias) {
  return std::make_unique<LearnerScorer>(schema, spec, table, bias);
}

}  // namespace tidemill::model
