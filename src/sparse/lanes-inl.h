// Highway compiles this once for each instruction set, so the guard toggles.
#if defined(TIDEMILL_SPARSE_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TIDEMILL_SPARSE_LANES_INL_H
#undef TIDEMILL_SPARSE_LANES_INL_H
#else
#define TIDEMILL_SPARSE_LANES_INL_H
#endif

#include <hwy/highway.h>

#include <cstddef>

HWY_BEFORE_NAMESPACE();
namespace tidemill::sparse::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Covers `size` floats with calls of `step(d, at)`, each as wide as still fits. Nothing past the
// end is touched, since it may be another key's row.
template <class Step>
HWY_INLINE void for_lanes(size_t size, Step step) {
  size_t at = 0;
  const auto cover = [&](auto d) HWY_ATTR {
    for (; at + hn::Lanes(d) <= size; at += hn::Lanes(d)) step(d, at);
  };
  cover(hn::CappedTag<float, 16>());
  cover(hn::CappedTag<float, 8>());
  cover(hn::CappedTag<float, 4>());
  cover(hn::CappedTag<float, 1>());
}

}  // namespace tidemill::sparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
