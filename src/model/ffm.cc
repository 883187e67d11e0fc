// Let S[f][g] be the sum, over the keys of feature f, of their vectors for feature g. The gradient
// of a key of feature f is the column S[*][f]. Laying the columns out as rows once lets both the
// score and the update run over whole contiguous rows, in time linear in the number of keys.
#include <algorithm>
#include <vector>

#include "model/interactions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "model/ffm.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sparse/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tidemill::model::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using sparse::HWY_NAMESPACE::for_lanes;

void ffm_add(const float* a, const float* b, size_t width, float* out) {
  for_lanes(width, [&](auto d, size_t at) HWY_ATTR {
    hn::StoreU(hn::Add(hn::LoadU(d, a + at), hn::LoadU(d, b + at)), d, out + at);
  });
}

// Fills `columns`, and returns the sum over pairs.
float ffm_forward(std::span<const float* const> sums, std::span<const uint16_t> present,
                  size_t width, float* columns) {
  const size_t features = sums.size();
  const size_t size = width / features;
  for_lanes(size, [&](auto d, size_t at) HWY_ATTR {
    for (size_t g = 0; g < features; ++g) {
      const float* const sum = sums[g] + at;
      float* const out = columns + g * size + at;
      for (size_t f = 0; f < features; ++f) {
        hn::StoreU(hn::LoadU(d, sum + f * size), d, out + f * width);
      }
      hn::StoreU(hn::Zero(d), d, out + g * width);
    }
  });
  float pairs = 0;
  for_lanes(width, [&](auto d, size_t at) HWY_ATTR {
    auto sum = hn::Zero(d);
    for (const size_t f : present) {
      sum = hn::MulAdd(hn::LoadU(d, sums[f] + at), hn::LoadU(d, columns + f * width + at), sum);
    }
    pairs += hn::GetLane(hn::SumOfLanes(d, sum));
  });
  return pairs / 2;
}

}  // namespace tidemill::model::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tidemill::model {
namespace {

HWY_EXPORT(ffm_add);
HWY_EXPORT(ffm_forward);

class Ffm final : public Interactions {
 public:
  Ffm(sparse::Segment factors, uint32_t features)
      : factors_(factors),
        zeros_(factors.width),
        sums_(features),
        added_(size_t{features} * factors.width),
        columns_(added_.size()) {}

  float forward(Example example) override {
    std::ranges::fill(sums_, zeros_.data());
    present_.clear();
    for (size_t i = 0; i < example.rows.size(); ++i) {
      const uint16_t feature = example.features[i];
      const float* const vectors = example.rows[i] + factors_.offset;
      if (sums_[feature] == zeros_.data()) {
        sums_[feature] = vectors;
        present_.push_back(feature);
      } else {
        float* const sum = &added_[size_t{feature} * factors_.width];
        HWY_DYNAMIC_DISPATCH(ffm_add)(sums_[feature], vectors, factors_.width, sum);
        sums_[feature] = sum;
      }
    }
    return HWY_DYNAMIC_DISPATCH(ffm_forward)(sums_, present_, factors_.width, columns_.data());
  }

  const float* const* gradients(Example example) override {
    pointers_.resize(example.rows.size());
    for (size_t i = 0; i < pointers_.size(); ++i) {
      pointers_[i] = &columns_[size_t{example.features[i]} * factors_.width];
    }
    return pointers_.data();
  }

 private:
  sparse::Segment factors_;
  std::vector<float> zeros_;
  std::vector<const float*> sums_;
  std::vector<float> added_;
  std::vector<float> columns_;
  std::vector<uint16_t> present_;
  std::vector<const float*> pointers_;
};

}  // namespace

std::unique_ptr<Interactions> make_ffm(sparse::Segment factors, uint32_t features) {
  return std::make_unique<Ffm>(factors, features);
}

}  // namespace tidemill::model
#endif
