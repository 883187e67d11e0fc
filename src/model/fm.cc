#include <vector>

#include "model/interactions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "model/fm.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sparse/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tidemill::model::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using sparse::HWY_NAMESPACE::for_lanes;

// The sum over pairs is half of the square of the sum less the sum of the squares.
float fm_forward(Example example, sparse::Segment factors, float* sums) {
  float pairs = 0;
  for_lanes(factors.width, [&](auto d, size_t at) HWY_ATTR {
    auto sum = hn::Zero(d);
    auto squares = hn::Zero(d);
    for (const float* const row : example.rows) {
      const auto v = hn::LoadU(d, row + factors.offset + at);
      sum = hn::Add(sum, v);
      squares = hn::MulAdd(v, v, squares);
    }
    hn::StoreU(sum, d, sums + at);
    pairs += hn::GetLane(hn::SumOfLanes(d, hn::MulSub(sum, sum, squares)));
  });
  return pairs / 2;
}

void fm_gradients(Example example, sparse::Segment factors, const float* sums, float* out) {
  if (example.rows.empty()) return;
  for_lanes(factors.width, [&](auto d, size_t at) HWY_ATTR {
    const auto sum = hn::LoadU(d, sums + at);
    float* next = out + at;
    for (const float* const row : example.rows) {
      hn::StoreU(hn::Sub(sum, hn::LoadU(d, row + factors.offset + at)), d, next);
      next += factors.width;
    }
  });
}

}  // namespace tidemill::model::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tidemill::model {
namespace {

HWY_EXPORT(fm_forward);
HWY_EXPORT(fm_gradients);

class Fm final : public Interactions {
 public:
  explicit Fm(sparse::Segment factors) : factors_(factors), sums_(factors.width) {}

  float forward(Example example) override {
    return HWY_DYNAMIC_DISPATCH(fm_forward)(example, factors_, sums_.data());
  }

  const float* const* gradients(Example example) override {
    if (pointers_.size() < example.rows.size()) {
      pointers_.resize(example.rows.size());
      values_.resize(pointers_.size() * factors_.width);
      for (size_t i = 0; i < pointers_.size(); ++i) pointers_[i] = &values_[i * factors_.width];
    }
    HWY_DYNAMIC_DISPATCH(fm_gradients)(example, factors_, sums_.data(), values_.data());
    return pointers_.data();
  }

 private:
  sparse::Segment factors_;
  std::vector<float> sums_;
  std::vector<float> values_;
  std::vector<const float*> pointers_;
};

}  // namespace

std::unique_ptr<Interactions> make_fm(sparse::Segment factors) {
  return std::make_unique<Fm>(factors);
}

}  // namespace tidemill::model
#endif
