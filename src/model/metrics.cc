#include "model/metrics.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "model/learner.h"

namespace tidemill::model {
namespace {

constexpr float kBinsPerLogit = 1024;
constexpr float kLargestLogit = 16;

// Takes groups of tied rows from the highest score down.
class AucSum {
 public:
  void add(double negative, double positive) {
    area_ += negative * (positive_ + positive / 2);
    negative_ += negative;
    positive_ += positive;
  }
  std::optional<double> value() const {
    if (negative_ == 0 || positive_ == 0) return std::nullopt;
    return area_ / (negative_ * positive_);
  }

 private:
  double area_ = 0;
  double negative_ = 0;
  double positive_ = 0;
};

template <class Visit>
void for_each_tie(std::span<Scored> rows, Visit visit) {
  std::ranges::sort(rows, std::greater(), &Scored::logit);
  for (size_t start = 0, end = 0; start < rows.size(); start = end) {
    do {
      ++end;
    } while (end < rows.size() && rows[end].logit == rows[start].logit);
    visit(rows.subspan(start, end - start));
  }
}

// Of the probability of each label.
std::pair<float, float> logs_of(float probability) {
  return {std::log(std::max(1 - probability, 0x1p-25F)), std::log(std::max(probability, 1e-37F))};
}

}  // namespace

double Scored::log_loss() const {
  const float against = logit * (1 - 2 * label);
  return (against + std::abs(against)) / 2 + double{std::log(1 + std::exp(-std::abs(logit)))};
}

std::string Quality::to_string() const {
  const auto show = [](std::optional<double> value, int digits) {
    return value ? fmt::format("{:.{}f}", *value, digits) : "-";
  };
  return fmt::format("auc {}  log loss {}  calibration {}", show(auc, 4), show(log_loss, 4),
                     show(calibration, 3));
}

float logit_of(float probability) {
  const auto [negative, positive] = logs_of(probability);
  return positive - negative;
}

void Metrics::add(Scored row) { add(row, row.log_loss(), sigmoid(row.logit)); }

void Metrics::add_probability(float probability, float label, float weight) {
  const auto [negative, positive] = logs_of(probability);
  add({positive - negative, label, weight}, -(label * positive + (1 - label) * negative),
      probability);
}

void Metrics::add(Scored row, double loss, float probability) {
  ++rows_;
  positives_ += static_cast<uint64_t>(row.label);
  total_.positive += row.weight * row.label;
  total_.negative += row.weight * (1 - row.label);
  loss_ += row.weight * loss;
  predicted_ += double{row.weight} * probability;
  if (rows_ <= kExactRows) {
    exact_.push_back(row);
    return;
  }
  if (bins_.empty()) start_bins();
  add_to_bin(row);
}

void Metrics::merge(const Metrics& other) {
  rows_ += other.rows_;
  positives_ += other.positives_;
  total_.add(other.total_);
  loss_ += other.loss_;
  predicted_ += other.predicted_;
  exact_.insert(exact_.end(), other.exact_.begin(), other.exact_.end());
  if (rows_ <= kExactRows) return;
  start_bins();
  for (size_t i = 0; i < other.bins_.size(); ++i) bins_[i].add(other.bins_[i]);
}

void Metrics::start_bins() {
  bins_.resize(static_cast<size_t>(2 * kLargestLogit * kBinsPerLogit) + 1);
  for (const Scored& earlier : std::exchange(exact_, {})) add_to_bin(earlier);
}

void Metrics::add_to_bin(Scored row) {
  const float below_top = kLargestLogit - std::clamp(row.logit, -kLargestLogit, kLargestLogit);
  Weights& bin = bins_[static_cast<size_t>(below_top * kBinsPerLogit)];
  bin.positive += row.weight * row.label;
  bin.negative += row.weight * (1 - row.label);
}

Quality Metrics::quality() const {
  Quality quality{rows_, positives_};
  if (bins_.empty()) {
    std::vector<Scored> rows = exact_;
    quality.auc = exact_auc(rows);
  } else {
    AucSum sum;
    for (const Weights& bin : bins_) sum.add(bin.negative, bin.positive);
    quality.auc = sum.value();
  }
  const double weight = total_.negative + total_.positive;
  if (weight > 0) quality.log_loss = loss_ / weight;
  if (total_.positive > 0) quality.calibration = predicted_ / total_.positive;
  return quality;
}

std::vector<Band> Metrics::bands() const {
  std::vector<Band> fine;
  const auto add = [&](double negative, double positive, float logit) {
    const double weight = negative + positive;
    if (weight > 0) fine.push_back({weight, positive, weight * sigmoid(logit)});
  };
  std::vector<Scored> rows = exact_;
  for_each_tie(rows, [&](std::span<const Scored> tied) {
    Weights sum;
    for (const Scored& row : tied) (row.label > 0 ? sum.positive : sum.negative) += row.weight;
    add(sum.negative, sum.positive, tied.front().logit);
  });
  for (size_t i = 0; i < bins_.size(); ++i) {
    add(bins_[i].negative, bins_[i].positive,
        kLargestLogit - (static_cast<float>(i) + 0.5F) / kBinsPerLogit);
  }
  return coarse_bands(std::move(fine));
}

std::vector<Band> coarse_bands(std::vector<Band> bands) {
  constexpr double kBands = 20;
  std::ranges::stable_sort(bands, std::greater(),
                           [](const Band& band) { return band.predicted / band.weight; });
  double total = 0;
  for (const Band& band : bands) total += band.weight;
  std::vector<Band> joined;
  double before = 0;
  int last = -1;
  for (const Band& band : bands) {
    const auto place = static_cast<int>((before + band.weight / 2) / total * kBands);
    if (std::exchange(last, place) != place) joined.emplace_back();
    Band& sum = joined.back();
    sum = {sum.weight + band.weight, sum.positive + band.positive, sum.predicted + band.predicted};
    before += band.weight;
  }
  return joined;
}

std::optional<double> exact_auc(std::span<Scored> rows) {
  AucSum sum;
  for_each_tie(rows, [&](std::span<const Scored> tied) {
    double negative = 0;
    double positive = 0;
    for (const Scored& row : tied) (row.label > 0 ? positive : negative) += row.weight;
    sum.add(negative, positive);
  });
  return sum.value();
}

std::optional<double> ndcg(std::span<Scored> rows, size_t cutoff) {
  const auto discounts = [cutoff](size_t first, size_t count) {
    double sum = 0;
    for (size_t place = first; place < std::min(first + count, cutoff); ++place) {
      sum += 1 / std::log2(static_cast<double>(place) + 2);
    }
    return sum;
  };
  double gain = 0;
  size_t place = 0;
  size_t positives = 0;
  for_each_tie(rows, [&](std::span<const Scored> tied) {
    const auto found = static_cast<size_t>(std::ranges::count(tied, 1.0F, &Scored::label));
    gain += discounts(place, tied.size()) * static_cast<double>(found) /
            static_cast<double>(tied.size());
    place += tied.size();
    positives += found;
  });
  if (positives == 0) return std::nullopt;
  return gain / discounts(0, positives);
}

}  // namespace tidemill::model
