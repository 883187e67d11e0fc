#include <cmath>

#include "base/error.h"
#include "base/random.h"
#include "base/units.h"
#include "model/feed.h"
#include "model/network.h"

namespace tidemill::model {
namespace {

class NetworkPass {
 public:
  NetworkPass(Network& network, Run& run, Progress& progress)
      : network_(network), run_(run), progress_(progress), first_epoch_(run.rows == 0) {}

  void learn(Feed& feed) {
    constexpr double kSecondsBetweenUpdates = 0.25;
    double due = 0;
    const auto show = [&] {
      if (progress_.seconds() < due) return;
      feed.show(progress_, metrics_.quality().to_string());
      due = progress_.seconds() + kSecondsBetweenUpdates;
    };
    std::shared_ptr<Minibatch> next = feed.next(show);
    while (const std::shared_ptr<Minibatch> batch = std::move(next)) {
      next = feed.next(show);
      if (next) announce(*next);
      step(batch);
      if (network_.after_step) network_.after_step();
      record(*batch);
      show();
    }
    run_.rows += feed.rows_read();
    if (!first_epoch_) return;
    run_.progressive = metrics_.quality();
    run_.bands = metrics_.bands();
  }

 private:
  double kept_share() const { return run_.negative_rate * run_.sampled_at; }

  // A remote table then fetches ahead. Early steps are too large to be missed.
  void announce(const Minibatch& batch) const {
    constexpr uint64_t kStepsInStrictOrder = 100;
    if (network_.steps < kStepsInStrictOrder) return;
    for (const auto& [name, embedding] : network_.embeddings) {
      if (sparse::RemoteTable* const remote = embedding->table().remote()) {
        remote->expect(batch.bags(embedding->schema()));
      }
    }
  }

  void step(const std::shared_ptr<Minibatch>& batch) {
    const auto stop = [&](std::string_view what) {
      fail("training stopped at step {} of this run: {}", run_.steps, what);
    };
    constexpr std::string_view kAdvice = "; lower the learning rate or the weights";
    ++run_.steps;
    scores_.resize(batch->size());
    network_.dense->forward(batch, random_bits(random_bits(network_.seed, 3), network_.steps++),
                            scores_);
    if (const auto bad = find_improbable(scores_)) {
      stop(std::isnan(scores_[bad->first])
               ? fmt::format("{}, so the loss is NaN{}", bad->second, kAdvice)
               : bad->second);
    }
    const double loss = network_.dense->backward(kept_share(), !network_.layout.weight.empty());
    if (!std::isfinite(loss)) {
      stop(fmt::format("the loss is {}{}", std::isnan(loss) ? "NaN" : "infinite", kAdvice));
    }
  }

  void record(const Minibatch& batch) {
    for (size_t row = 0; row < batch.size(); ++row) {
      const float label = batch.targets().labels[row];
      const float weight = batch.targets().true_weight(row, kept_share());
      metrics_.add_probability(scores_[row], label, weight);
      if (network_.report_interval) recent_.add_probability(scores_[row], label, weight);
    }
    if (first_epoch_) network_.add_coverage(batch, run_.coverage);
    if (network_.report_interval && run_.steps % *network_.report_interval == 0) {
      const Quality quality = std::exchange(recent_, {}).quality();
      progress_.note(fmt::format("Step {}, the last {} rows: {}", format_count(run_.steps),
                                 format_count(quality.rows), quality.to_string()));
    }
  }

  Network& network_;
  Run& run_;
  Progress& progress_;
  bool first_epoch_;
  std::vector<float> scores_;
  Metrics metrics_;
  Metrics recent_;
};

}  // namespace

void Network::start_run(const Run& /*run*/, int threads) {
  frozen_tables = dense->prepare(threads, batch_size);
}

void Network::learn(std::unique_ptr<io::Source> source, int threads, Run& run, Progress& progress) {
  Feed feed(std::move(source), inputs(),
            {.batch_size = batch_size,
             .label = layout.label,
             .weight = layout.weight,
             .shuffle = shuffle,
             .negative_rate = run.negative_rate,
             .seed = seed,
             .first_row = rows_read() + run.rows},
            threads, dense->crowd());
  NetworkPass(*this, run, progress).learn(feed);
}

}  // namespace tidemill::model
