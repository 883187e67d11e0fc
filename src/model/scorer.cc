#include "model/scorer.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace tidemill::model {

std::span<const float> Scorer::logits(const io::Batch& batch) {
  keyer_.key(batch.size(), [&](const std::string& name) { return batch.column(name); }, keys_);
  const sparse::Table::Lease lease = model_.table.find(keys_, found_);
  examples_.assign(keys_, found_, learner_.needs_features());
  logits_.resize(batch.size());
  learner_.score(examples_, model_.bias, logits_);
  const auto bad = std::ranges::find_if(logits_, [](float logit) { return !std::isfinite(logit); });
  if (bad != logits_.end()) {
    throw RowError(bad - logits_.begin(), "the model's score is not finite");
  }
  return logits_;
}

std::vector<float> Scorer::probabilities(const io::Batch& batch) {
  std::vector<float> result(batch.size());
  std::ranges::transform(logits(batch), result.begin(), sigmoid);
  return result;
}

void Scorer::add_coverage_to(Coverage& coverage) const {
  add_coverage(keys_, found_, keys_.rows, coverage);
}

void note_unfamiliar_data(const Model& model, const Coverage& coverage, Progress& progress) {
  constexpr uint64_t kValuesToTell = 100;
  constexpr double kFarMore = 25;
  const auto percent = [](const FeatureCoverage& feature) {
    return 100.0 * feature.unseen_values / std::max<uint64_t>(feature.values, 1);
  };
  const Coverage& trained = model.runs.back().coverage;
  std::vector<std::string> features;
  for (size_t f = 0; f < std::min(coverage.size(), trained.size()); ++f) {
    if (coverage[f].values >= kValuesToTell &&
        percent(coverage[f]) > percent(trained[f]) + kFarMore) {
      features.push_back(
          fmt::format("{} {:.0f}%", model.schema.features[f].name(), percent(coverage[f])));
    }
  }
  if (features.empty()) return;
  progress.note("Far more values are unknown to the model than in training: " +
                list_names(features));
}

}  // namespace tidemill::model
