#pragma once

#include <cstddef>
#include <span>

#include "base/team.h"

namespace tidemill::model {

// `(x - mean) * scale + shift` for each column of a row-major matrix. Each direction is one pass,
// where PyTorch's operators would take several. Results do not depend on the number of threads.
struct Normalization {
  size_t rows = 0;
  size_t columns = 0;
  const float* x = nullptr;
  const float* mean = nullptr;
  const float* scale = nullptr;

  void forward(const float* shift, float* out, const Team& team) const;
  // With g for the gradient and d for x - mean, the two rows of `sums` get Σg and Σgd.
  void backward(const float* gradient, float* x_gradient, float* sums, const Team& team) const;
  // They get Σd and Σd². Needs no `scale`.
  void distance_sums(float* sums, const Team& team) const;
};

}  // namespace tidemill::model
