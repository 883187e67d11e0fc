#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "model/network.h"
#include "model/scorer.h"

namespace tidemill::model {
namespace {

class NetworkScorer final : public Scorer {
 public:
  NetworkScorer(const Network& network, int threads)
      : network_(network),
        threads_(threads),
        inputs_(std::make_shared<Inputs>(network.inputs())),
        reader_(*inputs_) {}

  std::span<const float> logits(const io::Batch& batch) override {
    logits_ = probabilities(batch);
    std::ranges::transform(logits_, logits_.begin(), logit_of);
    return logits_;
  }

  std::vector<float> probabilities(const io::Batch& batch) override {
    // Bounds the memory of the layers' outputs.
    constexpr int64_t kMostRows = 2048;
    const int64_t count = (batch.size() + kMostRows - 1) / kMostRows;
    parts_.clear();
    for (int64_t part = 0; part < count; ++part) {
      const int64_t first = batch.size() * part / count;
      KeyedRows rows;
      reader_.read(batch, first, batch.size() * (part + 1) / count - first, rows);
      parts_.push_back(std::make_shared<Minibatch>(inputs_, std::move(rows)));
    }
    std::vector<float> scores(batch.size());
    on_starting_thread([&] {
      for (size_t first = 0; const auto& part : parts_) {
        network_.dense->score(part, threads_, std::span(scores).subspan(first, part->size()));
        first += part->size();
      }
    });
    if (const auto bad = find_improbable(scores)) {
      throw RowError(static_cast<int64_t>(bad->first), bad->second);
    }
    return scores;
  }

  void add_coverage_to(Coverage& coverage) const override {
    for (const auto& part : parts_) network_.add_coverage(*part, coverage);
  }

 private:
  const Network& network_;
  int threads_;
  std::shared_ptr<const Inputs> inputs_;
  InputReader reader_;
  std::vector<std::shared_ptr<Minibatch>> parts_;
  std::vector<float> logits_;
};

}  // namespace

std::unique_ptr<Scorer> Network::make_scorer(int threads) const {
  return std::make_unique<NetworkScorer>(*this, threads);
}

}  // namespace tidemill::model
