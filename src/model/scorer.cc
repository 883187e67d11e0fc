#include "model/scorer.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace tidemill::model {

const KeyedRows& Scorer::read(const io::Batch& batch) {
  reader_.read(batch, rows_);
  return rows_;
}

const KeyedRows& Scorer::read(int64_t rows, const sparse::ColumnFinder& find, size_t most_keys) {
  reader_.read(rows, find, most_keys, rows_);
  return rows_;
}

void note_unfamiliar_data(const Predictor& model, const Coverage& coverage, Progress& progress) {
  constexpr uint64_t kValuesToTell = 100;
  constexpr double kFarMore = 25;
  const auto percent = [](const FeatureCoverage& feature) {
    return 100.0 * feature.unseen_values / std::max<uint64_t>(feature.values, 1);
  };
  if (model.runs.empty()) return;
  const std::vector<TableFeature> all = model.features();
  const Coverage& trained = model.runs.back().coverage;
  std::vector<std::string> features;
  for (size_t f = 0; f < std::min(coverage.size(), trained.size()); ++f) {
    if (coverage[f].values >= kValuesToTell &&
        percent(coverage[f]) > percent(trained[f]) + kFarMore) {
      const std::string text =
          fmt::format("{} {:.0f}%", all[f].feature->name(), percent(coverage[f]));
      if (std::ranges::count(features, text) == 0) features.push_back(text);
    }
  }
  if (features.empty()) return;
  progress.note("Far more values are unknown to the model than in training: " +
                list_names(features));
}

}  // namespace tidemill::model
