#include "model/normalization.h"

#include <algorithm>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "model/normalization.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sparse/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tidemill::model::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using sparse::HWY_NAMESPACE::for_lanes;

void forward_rows(const Normalization n, size_t from, size_t to, const float* shift, float* out) {
  for (size_t first = from * n.columns; first < to * n.columns; first += n.columns) {
    for_lanes(n.columns, [&](auto d, size_t at) HWY_ATTR {
      const auto distance = hn::Sub(hn::LoadU(d, n.x + first + at), hn::LoadU(d, n.mean + at));
      hn::StoreU(hn::MulAdd(distance, hn::LoadU(d, n.scale + at), hn::LoadU(d, shift + at)), d,
                 out + first + at);
    });
  }
}

// Adds up a factor for each cell, and its product with the cell's distance from the mean. The
// factor is the gradient, or without one that distance.
template <bool kHasGradient>
HWY_INLINE void sum_rows_by(const Normalization n, size_t from, size_t to, const float* gradient,
                            float* x_gradient, float* sums) {
  // The sums stay in registers for this many rows.
  constexpr size_t kRows = 4;
  for (size_t row = from; row < to; row += kRows) {
    const size_t end = std::min(row + kRows, to) * n.columns;
    const size_t ahead = row + 2 * kRows <= n.rows ? kRows * n.columns : 0;
    for_lanes(n.columns, [&](auto d, size_t at) HWY_ATTR {
      const auto mean = hn::LoadU(d, n.mean + at);
      auto factors = hn::LoadU(d, sums + at);
      auto products = hn::LoadU(d, sums + n.columns + at);
      for (size_t cell = row * n.columns + at; cell < end; cell += n.columns) {
        __builtin_prefetch(n.x + cell + ahead);
        const auto distance = hn::Sub(hn::LoadU(d, n.x + cell), mean);
        auto factor = distance;
        if constexpr (kHasGradient) {
          __builtin_prefetch(gradient + cell + ahead);
          factor = hn::LoadU(d, gradient + cell);
          hn::StoreU(hn::Mul(factor, hn::LoadU(d, n.scale + at)), d, x_gradient + cell);
        }
        factors = hn::Add(factors, factor);
        products = hn::MulAdd(factor, distance, products);
      }
      hn::StoreU(factors, d, sums + at);
      hn::StoreU(products, d, sums + n.columns + at);
    });
  }
}

void sum_rows(const Normalization n, size_t from, size_t to, const float* gradient,
              float* x_gradient, float* sums) {
  gradient != nullptr ? sum_rows_by<true>(n, from, to, gradient, x_gradient, sums)
                      : sum_rows_by<false>(n, from, to, gradient, x_gradient, sums);
}

}  // namespace tidemill::model::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tidemill::model {
namespace {

HWY_EXPORT(forward_rows);
HWY_EXPORT(sum_rows);

size_t rows_per_task(size_t columns) { return std::max<size_t>((48 << 10) / columns, 32); }

}  // namespace

void Normalization::forward(const float* shift, float* out, const Team& team) const {
  const size_t block = rows_per_task(columns);
  team.for_each((rows + block - 1) / block, [&](size_t task) {
    const size_t from = task * block;
    HWY_DYNAMIC_DISPATCH(forward_rows)(*this, from, std::min(from + block, rows), shift, out);
  });
}

void Normalization::backward(const float* gradient, float* x_gradient, float* sums,
                             const Team& team) const {
  const size_t block = rows_per_task(columns);
  const size_t tasks = (rows + block - 1) / block;
  const size_t size = 2 * columns;
  std::vector<float> parts(tasks * size);
  team.for_each(tasks, [&](size_t task) {
    const size_t from = task * block;
    HWY_DYNAMIC_DISPATCH(sum_rows)
    (*this, from, std::min(from + block, rows), gradient, x_gradient, &parts[task * size]);
  });
  std::fill_n(sums, size, 0.0F);
  for (size_t task = 0; task < tasks; ++task) {
    std::transform(sums, sums + size, &parts[task * size], sums, std::plus());
  }
}

void Normalization::distance_sums(float* sums, const Team& team) const {
  backward(nullptr, nullptr, sums, team);
}

}  // namespace tidemill::model
#endif
