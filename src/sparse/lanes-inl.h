// Highway compiles this once for each instruction set, so the guard toggles.
#if defined(TIDEMILL_SPARSE_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TIDEMILL_SPARSE_LANES_INL_H
#undef TIDEMILL_SPARSE_LANES_INL_H
#else
#define TIDEMILL_SPARSE_LANES_INL_H
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace tidemill::sparse::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Not a lambda, which GCC would call, and so keep the counter and every capture in memory.
template <size_t kLanes, class Step>
HWY_INLINE size_t cover_lanes(size_t at, size_t size, Step& step) {
  const hn::CappedTag<float, kLanes> d;
  for (; at + hn::Lanes(d) <= size; at += hn::Lanes(d)) step(d, at);
  return at;
}

// Covers `size` floats with calls of `step(d, at)`, each as wide as still fits. Nothing past the
// end is touched, since it may be another key's row.
template <class Step>
HWY_INLINE void for_lanes(size_t size, Step step) {
  size_t at = cover_lanes<16>(0, size, step);
  at = cover_lanes<8>(at, size, step);
  at = cover_lanes<4>(at, size, step);
  cover_lanes<1>(at, size, step);
}

// Calls `use(size)`, with a constant for the commonest lengths of a vector, whose loops then
// unroll.
template <class Use>
HWY_INLINE void with_known_size(size_t size, Use use) {
  switch (size) {
    case 1:
      return use(std::integral_constant<size_t, 1>());
    case 8:
      return use(std::integral_constant<size_t, 8>());
    case 16:
      return use(std::integral_constant<size_t, 16>());
    default:
      return use(size);
  }
}

HWY_INLINE void prefetch_floats(const float* floats, size_t size) {
  constexpr size_t kLine = 16;
  for (size_t at = 0; at < size; at += kLine) __builtin_prefetch(floats + at);
}

}  // namespace tidemill::sparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
