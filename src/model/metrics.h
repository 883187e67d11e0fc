#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tidemill::model {

struct Scored {
  float logit;
  float label;
  float weight;

  double log_loss() const;
};

// Finite, also for 0 and 1.
float logit_of(float probability);

// Figures that the rows do not define, such as the AUC of rows with one label, are absent.
struct Quality {
  uint64_t rows = 0;
  uint64_t positives = 0;
  std::optional<double> auc;
  std::optional<double> log_loss;
  // Predicted positives over observed ones.
  std::optional<double> calibration;

  std::string to_string() const;
};

// Rows with neighbouring scores, as sums over them. Bands draw the ROC and calibration curves.
struct Band {
  double weight = 0;
  double positive = 0;
  double predicted = 0;
};

// Joins them into about twenty of equal weight, from the highest scores down.
std::vector<Band> coarse_bands(std::vector<Band> bands);

// Weighted metrics in bounded memory. The AUC is exact for up to kExactRows rows. Past that, logits
// within 1/1024 of each other count as tied. Not thread-safe.
class Metrics {
 public:
  static constexpr size_t kExactRows = 1 << 17;

  void add(Scored row);
  // The same, with less arithmetic for a caller that has the probability.
  void add_probability(float probability, float label, float weight);
  void merge(const Metrics& other);
  Quality quality() const;
  std::vector<Band> bands() const;

 private:
  struct Weights {
    double negative = 0;
    double positive = 0;

    void add(const Weights& other) {
      negative += other.negative;
      positive += other.positive;
    }
  };
  void add(Scored row, double loss, float probability);
  void start_bins();
  void add_to_bin(Scored row);

  uint64_t rows_ = 0;
  uint64_t positives_ = 0;
  Weights total_;
  double loss_ = 0;
  double predicted_ = 0;
  std::vector<Scored> exact_;
  std::vector<Weights> bins_;
};

// Both sort `rows`. Tied rows count as if in random order.
std::optional<double> exact_auc(std::span<Scored> rows);
// Of the first `cutoff` places, with a gain of 1 for a positive. Ignores weights.
std::optional<double> ndcg(std::span<Scored> rows, size_t cutoff);

}  // namespace tidemill::model
