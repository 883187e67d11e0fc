#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/team.h"

namespace tidemill::sparse {

// An update rule and its settings. The rules themselves are in update_kernels.cc.
struct Updater {
  enum class Kind : uint8_t { kSgd, kAdaGrad, kAdam, kFtrl, kEma };

  Kind kind = Kind::kFtrl;
  float learning_rate = 0;  // FTRL's alpha.
  float l1 = 0;
  float l2 = 0;
  float beta = 0;
  float beta1 = 0;
  float beta2 = 0;
  float epsilon = 0;
  float momentum = 0;

  // The floats of state for each weight.
  uint32_t state_size() const;
  std::string_view name() const;
  // In the form that parse_updater() reads, with every setting.
  std::string to_string() const;
};

// "adagrad" or "ftrl:alpha=0.1,l1=1". Settings left out come from the one of `defaults` that has
// that rule, or are 0.
Updater parse_updater(std::string_view text, std::span<const Updater> defaults = {});

// In a row, `width` weights are followed by each of their state vectors.
struct Segment {
  uint32_t offset = 0;
  uint32_t width = 0;
};

// Updates the segment of each row in turn, with `scale` times that row's gradient vector.
void update_rows(const Updater& updater, Segment segment, std::span<float* const> rows,
                 const float* const* gradients, float scale);

// For rows that start with their weights, may be null, and are not in the cache. Their gradients
// follow each other.
void update_vectors(const Updater& updater, size_t width, std::span<float* const> rows,
                    const float* gradients);

// Updates the one weight at the start of each row. The rows must all differ.
void update_scalars(const Updater& updater, std::span<float* const> rows, float gradient);

// A tensor, its gradient, and its state: one plane of its size after another.
struct DenseUpdate {
  Updater updater;
  std::span<float> weights;
  const float* gradient = nullptr;
  float* state = nullptr;
};

void update_dense(std::span<const DenseUpdate> tensors, const Team& team);

}  // namespace tidemill::sparse
