#include "model/leveller.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tidemill::model {
namespace {

// With fewer of either label the model is still finding its level, and an average holds it back.
constexpr uint64_t kFewestOfEachLabel = 600;
constexpr uint64_t kFewestProbes = 512;

// Learning rates fall, and the wandering slows, with the square root of the rows.
uint64_t recent_rows(uint64_t rows) {
  return std::min(static_cast<uint64_t>(40 * std::sqrt(static_cast<double>(rows))), rows / 2);
}

uint64_t spacing(uint64_t number) {
  return std::bit_floor(std::max<uint64_t>(recent_rows(number) / kFewestProbes, 1));
}

void forget_before(uint64_t rows, std::map<uint64_t, Probe>& probes) {
  probes.erase(probes.begin(), probes.lower_bound(rows - recent_rows(rows)));
}

}  // namespace

uint64_t Leveller::next_probe(uint64_t number) {
  while (number % spacing(number) != 0) number = sparse::round_up(number, spacing(number));
  return number;
}

void Leveller::add(uint64_t number, Probe probe) {
  probes.emplace(number, std::move(probe));
  forget_before(number, probes);
}

float Leveller::correction(const sparse::RowSource& table, std::span<const uint32_t> spaces,
                           const LearnerSpec& spec, Bias bias) {
  forget_before(rows, probes);
  if (std::min(positives, rows - positives) < kFewestOfEachLabel) return 0;
  sparse::KeyBatch batch;
  for (const uint32_t space : spaces) {
    batch.features.push_back({.space = space, .multi_valued = true});
  }
  std::vector<double> weights;
  double target = 0;
  for (const auto& [number, probe] : probes) {
    for (const auto& [feature, key] : probe.keys) {
      batch.features[feature].keys.push_back(key);
      batch.features[feature].rows.push_back(batch.rows);
    }
    ++batch.rows;
    weights.push_back(probe.weight);
    target += double{probe.weight} * sigmoid(probe.logit);
  }

  sparse::RowBatch found;
  const sparse::Table::Lease lease = table.find(batch, found);
  Learner learner(spec);
  Examples examples;
  examples.assign(batch, found, learner.needs_features());
  std::vector<float> logits(batch.rows);
  bias.correction = 0;
  learner.score(examples, bias, logits);

  // By bisection, within what wandering can explain. A larger change was learned, and stays.
  float shift = 0;
  for (int step = 2; step < 20; ++step) {
    double total = 0;
    for (size_t i = 0; i < logits.size(); ++i) total += weights[i] * sigmoid(logits[i] + shift);
    if (total != target) shift += std::ldexp(total < target ? 1.0F : -1.0F, -step);
  }
  return shift;
}

void copy_keys(const sparse::KeyBatch& batch, std::span<const uint32_t> rows,
               std::span<Probe> probes) {
  for (Probe& probe : probes) probe.keys.reserve(batch.features.size());
  for (size_t f = 0; f < batch.features.size(); ++f) {
    const sparse::FeatureKeys& feature = batch.features[f];
    const bool one_each = !feature.multi_valued && feature.size() == batch.rows;
    auto at = feature.rows.begin();
    for (size_t i = 0; i < rows.size(); ++i) {
      at = one_each ? feature.rows.begin() + rows[i]
                    : std::lower_bound(at, feature.rows.end(), rows[i]);
      for (; at != feature.rows.end() && *at == rows[i]; ++at) {
        probes[i].keys.push_back({f, feature.keys[at - feature.rows.begin()]});
      }
    }
  }
}

}  // namespace tidemill::model
