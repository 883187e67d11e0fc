#include "model/learner.h"

#include "base/error.h"

namespace tidemill::model {

namespace {

// Into the second-level cache: an example's FFM rows would overflow the first.
template <bool kForWriting>
void prefetch_rest(const float* row, size_t bytes) {
  constexpr size_t kLine = 64;
  const auto* const start = reinterpret_cast<const char*>(row);
  for (size_t at = kLine; at < bytes; at += kLine) __builtin_prefetch(start + at, kForWriting, 2);
  __builtin_prefetch(start + bytes - 1, kForWriting, 2);
}

}  // namespace

Learner::Learner(const LearnerSpec& spec)
    : spec_(spec), factors_(spec.factor_segment()), row_bytes_(spec.row_floats() * sizeof(float)) {
  if (spec.kind == LearnerSpec::Kind::kFm) interactions_ = make_fm(factors_);
  if (spec.kind == LearnerSpec::Kind::kFfm) interactions_ = make_ffm(factors_, spec.features);
}

template <bool kForWriting>
float Learner::logit(const Examples& examples, size_t row, const Bias& bias) {
  constexpr size_t kAhead = 2;
  if (row + kAhead < examples.size()) {
    const size_t bytes =
        kForWriting ? row_bytes_ : (factors_.offset + factors_.width) * sizeof(float);
    for (const float* const next : examples[row + kAhead].rows) {
      __builtin_prefetch(next, kForWriting);
      if (interactions_) prefetch_rest<kForWriting>(next, bytes);
    }
  }
  const Example example = examples[row];
  // Separate sums, so that one addition need not wait for the last.
  std::array<float, 4> sums = {bias.learned[0], bias.offset};
  size_t i = 0;
  for (; i + sums.size() <= example.rows.size(); i += sums.size()) {
    for (size_t j = 0; j < sums.size(); ++j) sums[j] += *example.rows[i + j];
  }
  for (; i < example.rows.size(); ++i) sums[0] += *example.rows[i];
  const float linear = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  return interactions_ ? linear + interactions_->forward(example) : linear;
}

void Learner::score(const Examples& examples, const Bias& bias, std::span<float> logits) {
  for (size_t row = 0; row < examples.size(); ++row) {
    logits[row] = logit<false>(examples, row, bias) + bias.correction;
  }
}

void Learner::update_linear(std::span<float* const> rows, bool may_repeat, float gradient) {
  if (!may_repeat) {
    sparse::update_scalars(spec_.updater, rows, gradient);
    return;
  }
  static constexpr float kOne = 1;
  if (ones_.size() < rows.size()) ones_.resize(rows.size(), &kOne);
  sparse::update_rows(spec_.updater, {0, 1}, rows, ones_.data(), gradient);
}

void Learner::learn(const Examples& examples, const Targets& targets, double negative_rate,
                    Bias& bias, std::span<float> logits, std::span<const uint32_t> watched,
                    std::span<float> after_update) {
  size_t next_watched = 0;
  const auto sampling = static_cast<float>(std::log(negative_rate));
  const std::array<float*, 1> bias_row = {bias.learned.data()};
  for (size_t row = 0; row < examples.size(); ++row) {
    if (targets.weights[row] == 0) continue;
    logits[row] = logit<true>(examples, row, bias);
    if (!std::isfinite(logits[row])) {
      throw RowError(
          static_cast<int64_t>(row),
          "training diverged and the loss is NaN; lower the learning rate or the weights");
    }
    const float gradient =
        (sigmoid(logits[row] - sampling) - targets.labels[row]) * targets.weights[row];
    const Example example = examples[row];
    if (interactions_) {
      sparse::update_rows(spec_.factor_updater, factors_, example.rows,
                          interactions_->gradients(example), gradient);
    }
    update_linear(example.rows, examples.may_repeat(), gradient);
    update_linear(bias_row, true, gradient);
    if (next_watched < watched.size() && watched[next_watched] == row) {
      after_update[next_watched++] = logit<true>(examples, row, bias);
    }
  }
}

}  // namespace tidemill::model
