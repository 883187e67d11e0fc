#include "model/network_scorer.h"

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "model/network.h"

namespace tidemill::model {
namespace {

class TorchScorer final : public NetworkScorer {
 public:
  TorchScorer(const Network& network, int threads)
      : NetworkScorer(network.inputs()), network_(network), threads_(threads) {}

  void add_coverage_to(Coverage& coverage) const override {
    for (const auto& part : parts_) network_.add_coverage(*part, coverage);
  }

 private:
  void score(const KeyedRows& rows, std::span<float> probabilities) override {
    // Bounds the memory of the layers' outputs.
    constexpr uint64_t kMostRows = 2048;
    const uint64_t count = (rows.size + kMostRows - 1) / kMostRows;
    parts_.clear();
    for (uint64_t part = 0; part < count; ++part) {
      const uint32_t first = rows.size * part / count;
      const uint32_t end = rows.size * (part + 1) / count;
      parts_.push_back(std::make_shared<Minibatch>(inputs(), rows.slice(first, end - first)));
    }
    on_starting_thread([&] {
      for (size_t first = 0; const auto& part : parts_) {
        network_.dense->score(part, threads_, probabilities.subspan(first, part->size()));
        first += part->size();
      }
    });
  }

  const Network& network_;
  int threads_;
  std::vector<std::shared_ptr<Minibatch>> parts_;
};

}  // namespace

std::span<const float> NetworkScorer::logits(const KeyedRows& rows) {
  logits_ = probabilities(rows);
  std::ranges::transform(logits_, logits_.begin(), logit_of);
  return logits_;
}

std::vector<float> NetworkScorer::probabilities(const KeyedRows& rows) {
  std::vector<float> scores(rows.size);
  score(rows, scores);
  if (const auto bad = find_improbable(scores)) {
    throw RowError(static_cast<int64_t>(bad->first), bad->second);
  }
  return scores;
}

std::unique_ptr<Scorer> Network::make_scorer(int threads) const {
  return std::make_unique<TorchScorer>(*this, threads);
}

}  // namespace tidemill::model
