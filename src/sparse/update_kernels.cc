#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "sparse/updater.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sparse/update_kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sparse/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tidemill::sparse::HWY_NAMESPACE {

// Each rule steps a vector of weights `w` and their state `a` and `b`, given the gradient `g`.

struct Sgd {
  static constexpr size_t kState = 0;
  template <class D, class V>
  static HWY_INLINE void step(const Updater& u, D d, V g, V& w, V& /*a*/, V& /*b*/) {
    w = hn::NegMulAdd(hn::Set(d, u.learning_rate), g, w);
  }
};

struct Ema {
  static constexpr size_t kState = 0;
  template <class D, class V>
  static HWY_INLINE void step(const Updater& u, D d, V g, V& w, V& /*a*/, V& /*b*/) {
    w = hn::MulAdd(hn::Set(d, u.momentum), g, hn::Mul(hn::Set(d, 1 - u.momentum), w));
  }
};

// Duchi, Hazan and Singer, 2011.
struct AdaGrad {
  static constexpr size_t kState = 1;
  template <class D, class V>
  static HWY_INLINE void step(const Updater& u, D d, V g, V& w, V& squares, V& /*b*/) {
    g = hn::MulAdd(hn::Set(d, u.l2), w, g);
    squares = hn::MulAdd(g, g, squares);
    const V scale = hn::Sqrt(hn::Add(squares, hn::Set(d, u.epsilon)));
    const V move = hn::IfThenZeroElse(hn::Eq(scale, hn::Zero(d)), hn::Div(g, scale));
    w = hn::NegMulAdd(hn::Set(d, u.learning_rate), move, w);
  }
};

// Kingma and Ba, 2015, without bias correction, which would need a step count for each key.
struct Adam {
  static constexpr size_t kState = 2;
  template <class D, class V>
  static HWY_INLINE void step(const Updater& u, D d, V g, V& w, V& mean, V& squares) {
    mean = hn::MulAdd(hn::Set(d, u.beta1), mean, hn::Mul(hn::Set(d, 1 - u.beta1), g));
    squares =
        hn::MulAdd(hn::Set(d, u.beta2), squares, hn::Mul(hn::Set(d, 1 - u.beta2), hn::Mul(g, g)));
    // Without a gradient, both would decay to denormal numbers, which are slow, and stay there.
    mean = hn::IfThenZeroElse(hn::Lt(hn::Abs(mean), hn::Set(d, 1e-30F)), mean);
    squares = hn::IfThenZeroElse(hn::Lt(squares, hn::Set(d, 1e-36F)), squares);
    const V scale = hn::Add(hn::Sqrt(squares), hn::Set(d, u.epsilon));
    w = hn::NegMulAdd(hn::Set(d, u.learning_rate), hn::Div(mean, scale), w);
  }
};

// FTRL-Proximal: McMahan et al., "Ad Click Prediction: a View from the Trenches", 2013.
struct Ftrl {
  static constexpr size_t kState = 2;
  template <class D, class V>
  static HWY_INLINE void step(const Updater& u, D d, V g, V& w, V& z, V& squares) {
    const V per_alpha = hn::Set(d, 1 / u.learning_rate);
    const V old_root = hn::Sqrt(squares);
    squares = hn::MulAdd(g, g, squares);
    const V root = hn::Sqrt(squares);
    z = hn::Add(z, hn::NegMulAdd(hn::Mul(hn::Sub(root, old_root), per_alpha), w, g));
    const V excess = hn::Sub(hn::Abs(z), hn::Set(d, u.l1));
    const V scale = hn::MulAdd(hn::Add(root, hn::Set(d, u.beta)), per_alpha, hn::Set(d, u.l2));
    w = hn::IfThenZeroElse(hn::Le(excess, hn::Zero(d)),
                           hn::CopySign(hn::Div(excess, scale), hn::Neg(z)));
  }
};

// The second state vector starts `plane` floats after the first.
template <class Rule>
HWY_INLINE void update_vector(const Updater& settings, size_t size, float* weights, float* state,
                              size_t plane, const float* gradient, float scale) {
  for_lanes(size, [&](auto d, size_t at) HWY_ATTR {
    auto w = hn::LoadU(d, weights + at);
    auto a = Rule::kState > 0 ? hn::LoadU(d, state + at) : hn::Zero(d);
    auto b = Rule::kState > 1 ? hn::LoadU(d, state + plane + at) : hn::Zero(d);
    Rule::step(settings, d, hn::Mul(hn::LoadU(d, gradient + at), hn::Set(d, scale)), w, a, b);
    hn::StoreU(w, d, weights + at);
    if (Rule::kState > 0) hn::StoreU(a, d, state + at);
    if (Rule::kState > 1) hn::StoreU(b, d, state + plane + at);
  });
}

template <class Rule>
void update_rows_by(const Updater settings, Segment segment, std::span<float* const> rows,
                    const float* const* gradients, float scale) {
  const size_t width = segment.width;
  for (size_t i = 0; i < rows.size(); ++i) {
    float* const weights = rows[i] + segment.offset;
    update_vector<Rule>(settings, width, weights, weights + width, width, gradients[i], scale);
  }
}

template <class Rule>
void update_distinct_by(const Updater settings, size_t width, std::span<float* const> rows,
                        const float* gradients) {
  constexpr size_t kAhead = 12;
  with_known_size(width, [&](auto size) HWY_ATTR {
    for (size_t i = 0; i < rows.size(); ++i) {
      if (i + kAhead < rows.size() && rows[i + kAhead] != nullptr) {
        prefetch_floats(rows[i + kAhead], size * (1 + Rule::kState));
      }
      if (rows[i] != nullptr) {
        update_vector<Rule>(settings, size, rows[i], rows[i] + size, size, gradients + i * size, 1);
      }
    }
  });
}

// Copies the rows side by side, so that one vector holds the weights of many keys.
template <class Rule>
void update_scalars_by(const Updater settings, std::span<float* const> rows, float gradient) {
  constexpr size_t kGroup = 64;
  constexpr size_t kLanes = 16;
  const hn::CappedTag<float, kLanes> d;
  HWY_ALIGN std::array<std::array<float, kGroup + kLanes>, 3> planes;  // NOLINT(*-member-init)
  for (size_t done = 0; done < rows.size(); done += kGroup) {
    const size_t count = std::min(kGroup, rows.size() - done);
    float* const* const group = rows.data() + done;
    for (size_t i = 0; i < count; ++i) {
      for (size_t plane = 0; plane <= Rule::kState; ++plane) planes[plane][i] = group[i][plane];
    }
    for (auto& plane : planes) hn::StoreU(hn::Zero(d), d, plane.data() + count);
    for (size_t at = 0; at < count; at += hn::Lanes(d)) {
      auto w = hn::Load(d, &planes[0][at]);
      auto a = Rule::kState > 0 ? hn::Load(d, &planes[1][at]) : hn::Zero(d);
      auto b = Rule::kState > 1 ? hn::Load(d, &planes[2][at]) : hn::Zero(d);
      Rule::step(settings, d, hn::Set(d, gradient), w, a, b);
      hn::Store(w, d, &planes[0][at]);
      hn::Store(a, d, &planes[1][at]);
      hn::Store(b, d, &planes[2][at]);
    }
    for (size_t i = 0; i < count; ++i) {
      for (size_t plane = 0; plane <= Rule::kState; ++plane) group[i][plane] = planes[plane][i];
    }
  }
}

template <class Use>
HWY_INLINE void with_rule(Updater::Kind kind, Use use) {
  switch (kind) {
    case Updater::Kind::kSgd:
      return use(Sgd());
    case Updater::Kind::kAdaGrad:
      return use(AdaGrad());
    case Updater::Kind::kAdam:
      return use(Adam());
    case Updater::Kind::kFtrl:
      return use(Ftrl());
    case Updater::Kind::kEma:
      return use(Ema());
  }
}

void rows_kernel(const Updater& updater, Segment segment, std::span<float* const> rows,
                 const float* const* gradients, float scale) {
  with_rule(updater.kind, [&](auto rule) HWY_ATTR {
    update_rows_by<decltype(rule)>(updater, segment, rows, gradients, scale);
  });
}

void distinct_kernel(const Updater& updater, size_t width, std::span<float* const> rows,
                     const float* gradients) {
  with_rule(updater.kind, [&](auto rule) HWY_ATTR {
    update_distinct_by<decltype(rule)>(updater, width, rows, gradients);
  });
}

void scalars_kernel(const Updater& updater, std::span<float* const> rows, float gradient) {
  with_rule(updater.kind, [&](auto rule) HWY_ATTR {
    update_scalars_by<decltype(rule)>(updater, rows, gradient);
  });
}

void dense_kernel(const DenseUpdate& tensor, size_t from, size_t size) {
  const Updater settings = tensor.updater;
  with_rule(settings.kind, [&]<class Rule>(Rule) HWY_ATTR {
    update_vector<Rule>(settings, size, tensor.weights.data() + from,
                        Rule::kState > 0 ? tensor.state + from : nullptr, tensor.weights.size(),
                        tensor.gradient + from, 1);
  });
}

}  // namespace tidemill::sparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tidemill::sparse {

HWY_EXPORT(rows_kernel);
HWY_EXPORT(distinct_kernel);
HWY_EXPORT(scalars_kernel);
HWY_EXPORT(dense_kernel);

void update_rows(const Updater& updater, Segment segment, std::span<float* const> rows,
                 const float* const* gradients, float scale) {
  HWY_DYNAMIC_DISPATCH(rows_kernel)(updater, segment, rows, gradients, scale);
}

void update_vectors(const Updater& updater, size_t width, std::span<float* const> rows,
                    const float* gradients) {
  HWY_DYNAMIC_DISPATCH(distinct_kernel)(updater, width, rows, gradients);
}

void update_scalars(const Updater& updater, std::span<float* const> rows, float gradient) {
  HWY_DYNAMIC_DISPATCH(scalars_kernel)(updater, rows, gradient);
}

void update_dense(std::span<const DenseUpdate> tensors, const Team& team) {
  constexpr size_t kPiece = 16 << 10;
  std::vector<std::pair<const DenseUpdate*, size_t>> pieces;
  for (const DenseUpdate& tensor : tensors) {
    for (size_t at = 0; at < tensor.weights.size(); at += kPiece) pieces.emplace_back(&tensor, at);
  }
  team.for_each(pieces.size(), [&](size_t index) {
    const auto [tensor, at] = pieces[index];
    HWY_DYNAMIC_DISPATCH(dense_kernel)(*tensor, at, std::min(kPiece, tensor->weights.size() - at));
  });
}

}  // namespace tidemill::sparse
#endif
