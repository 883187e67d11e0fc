#include "model/evaluate.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <mutex>
#include <unordered_map>

#include "base/error.h"
#include "base/parallel.h"
#include "io/scan.h"
#include "model/scorer.h"
#include "model/targets.h"
#include "sparse/cells.h"

namespace tidemill::model {
namespace {

// What a batch says besides its features.
struct Outcomes {
  Targets targets;
  // A row with several values is in several slices, or groups.
  std::vector<std::pair<uint32_t, std::string>> slices;
  sparse::FeatureKeys groups;

  Scored row(std::span<const float> logits, size_t index) const {
    return {logits[index], targets.labels[index], targets.weights[index]};
  }
};

class Tally {
 public:
  void add(const Outcomes& outcomes, std::span<const float> logits) {
    for (size_t row = 0; row < logits.size(); ++row) overall_.add(outcomes.row(logits, row));
    for (const auto& [row, value] : outcomes.slices) slices_[value].add(outcomes.row(logits, row));
    for (size_t i = 0; i < outcomes.groups.size(); ++i) {
      groups_.add(outcomes.groups.keys[i], outcomes.row(logits, outcomes.groups.rows[i]));
    }
  }

  size_t slice_count() const { return slices_.size(); }

  ModelEvaluation finish(bool grouped) {
    ModelEvaluation result{overall_.quality()};
    for (const auto& [value, metrics] : slices_) {
      result.slices.emplace_back(value, metrics.quality());
    }
    std::ranges::sort(result.slices, [](const auto& a, const auto& b) {
      return ::strverscmp(a.first.c_str(), b.first.c_str()) < 0;
    });
    if (grouped) result.groups = groups_.quality();
    return result;
  }

 private:
  Metrics overall_;
  std::unordered_map<std::string, Metrics> slices_;
  GroupMetrics groups_;
};

// The standard error of a weighted mean of differences.
class PairedError {
 public:
  void add(double difference, double weight) {
    weight_ += weight;
    sum_ += weight * difference;
    for (double term = weight * weight; double& moment : moments_) {
      moment += std::exchange(term, term * difference);
    }
  }
  std::optional<double> value() const {
    if (weight_ == 0) return std::nullopt;
    const double mean = sum_ / weight_;
    const double squares = moments_[2] - 2 * mean * moments_[1] + mean * mean * moments_[0];
    return std::sqrt(std::max(squares, 0.0)) / weight_;
  }

 private:
  double weight_ = 0;
  double sum_ = 0;
  std::array<double, 3> moments_{};
};

class Evaluator {
 public:
  Evaluator(std::vector<const Predictor*> models, const DataLayout& layout,
            const EvaluateOptions& options, int threads)
      : models_(std::move(models)),
        options_(options),
        targets_(layout.label, layout.weight),
        scorers_(threads),
        tallies_(models_.size()) {}

  void add(int worker, const io::Batch& batch, io::Turn& turn) {
    auto& scorers = scorers_[worker];
    while (scorers.size() < models_.size()) {
      scorers.push_back(models_[scorers.size()]->make_scorer(static_cast<int>(scorers_.size())));
    }
    const Outcomes outcomes = read_outcomes(batch);
    std::vector<std::span<const float>> logits;
    logits.reserve(scorers.size());
    for (const auto& scorer : scorers) logits.push_back(scorer->logits(scorer->read(batch)));
    // In order, so that sums come out the same on any number of threads.
    turn.in_order([&] {
      scorers.front()->add_coverage_to(coverage_);
      for (size_t m = 0; m < logits.size(); ++m) tallies_[m].add(outcomes, logits[m]);
      for (size_t row = 0; logits.size() > 1 && row < logits[0].size(); ++row) {
        error_.add(
            outcomes.row(logits[0], row).log_loss() - outcomes.row(logits[1], row).log_loss(),
            outcomes.targets.weights[row]);
      }
      if (tallies_.front().slice_count() > kMaxSlices) {
        fail("column {} has more than {} values, too many to slice by; use group for ids",
             quote(options_.by.value_or("")), kMaxSlices);
      }
      rows_ += batch.size();
    });
  }

  uint64_t rows() const { return rows_; }

  Evaluation finish() {
    Evaluation result{tallies_.front().finish(options_.group.has_value())};
    if (tallies_.size() > 1) result.baseline = tallies_.back().finish(options_.group.has_value());
    result.log_loss_standard_error = error_.value();
    result.coverage = coverage_;
    return result;
  }

 private:
  Outcomes read_outcomes(const io::Batch& batch) const {
    Outcomes outcomes;
    targets_.read(batch, outcomes.targets);
    for (size_t row = 0; options_.sampled_at < 1 && row < outcomes.targets.labels.size(); ++row) {
      if (outcomes.targets.labels[row] == 0) {
        outcomes.targets.weights[row] /= static_cast<float>(options_.sampled_at);
      }
    }
    if (options_.by) {
      uint32_t next = 0;
      const auto add_empty_up_to = [&](int64_t row) {
        for (; next < row; ++next) outcomes.slices.emplace_back(next, "");
      };
      sparse::Cells(batch.column(*options_.by), *options_.by)
          .for_each_text([&](uint32_t row, std::string_view value) {
            add_empty_up_to(row);
            outcomes.slices.emplace_back(row, value);
            next = row + 1;
          });
      add_empty_up_to(batch.size());
    }
    if (options_.group) {
      sparse::key_values({batch.column(*options_.group), *options_.group}, 0, outcomes.groups);
    }
    return outcomes;
  }

  std::vector<const Predictor*> models_;
  const EvaluateOptions& options_;
  TargetReader targets_;
  std::vector<std::vector<std::unique_ptr<Scorer>>> scorers_;
  std::vector<Tally> tallies_;
  PairedError error_;
  Coverage coverage_;
  std::atomic<uint64_t> rows_ = 0;
};

}  // namespace

Evaluation evaluate(const Predictor& model, const Predictor* baseline, const io::Dataset& data,
                    const EvaluateOptions& options, Progress& progress) {
  require_rate("sampled_at", options.sampled_at);
  const int threads = thread_count(options.threads);
  std::vector<const Predictor*> models = {&model};
  if (baseline != nullptr) models.push_back(baseline);
  DataLayout layout = model.layout;
  layout.label = options.label.value_or(layout.label);
  layout.weight = options.weight.value_or(layout.weight);

  if (layout.label.empty()) fail("the model does not know its label column; name it with label");
  std::vector<std::string> named = {layout.label};
  for (const auto& column : {options.weight, options.by, options.group}) {
    if (!column.value_or("").empty()) named.push_back(column.value_or(""));
  }
  std::vector<std::string> columns = named;
  for (const Predictor* each : models) {
    std::ranges::copy(each->columns(), std::back_inserter(columns));
  }
  io::ReadOptions read = read_options(layout, options, columns);
  read.also_want(layout.weight);
  const auto source = open_with_columns(data, read, columns, progress);
  const io::Origin origin = origin_with_rows(*source, data);
  for (const std::string& column : named) resolve_column(origin, column, true);
  if (!contains_ignoring_case(origin.columns, layout.weight)) layout.weight.clear();

  Evaluator evaluator(std::move(models), layout, options, threads);
  progress.start("Evaluating");
  io::scan(
      *source, threads, std::bind_front(&Evaluator::add, &evaluator),
      [&](std::optional<double> fraction) { progress.update(evaluator.rows(), fraction, ""); });
  progress.clear();
  Evaluation result = evaluator.finish();
  result.weight = layout.weight;
  note_unfamiliar_data(model, result.coverage, progress);
  return result;
}

}  // namespace tidemill::model
