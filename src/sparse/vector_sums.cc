#include "sparse/vector_sums.h"

#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sparse/vector_sums.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sparse/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tidemill::sparse::HWY_NAMESPACE {

template <class From>
HWY_INLINE void add_each(size_t width, size_t count, From from, Indexed<float> to) {
  constexpr size_t kAhead = 32;
  with_known_size(width, [&](auto size) HWY_ATTR {
    for (size_t i = 0; i < count; ++i) {
      if (i + kAhead < count) prefetch_floats(from(i + kAhead), size);
      const float* const source = from(i);
      float* const sum = to[i];
      for_lanes(size, [&](auto d, size_t at) HWY_ATTR {
        hn::StoreU(hn::Add(hn::LoadU(d, sum + at), hn::LoadU(d, source + at)), d, sum + at);
      });
    }
  });
}

void copy_each(size_t width, std::span<const float* const> vectors, float* out) {
  constexpr size_t kAhead = 48;
  with_known_size(width, [&](auto size) HWY_ATTR {
    for (size_t i = 0; i < vectors.size(); ++i) {
      if (i + kAhead < vectors.size()) prefetch_floats(vectors[i + kAhead], size);
      const float* const source = vectors[i];
      for_lanes(size, [&](auto d, size_t at) HWY_ATTR {
        hn::StoreU(hn::LoadU(d, source + at), d, out + i * size + at);
      });
    }
  });
}

void add_indexed(size_t width, size_t count, Indexed<const float> from, Indexed<float> to) {
  add_each(width, count, [=](size_t i) { return from[i]; }, to);
}

void add_numbered(size_t width, size_t count, const float* const* vectors, const uint32_t* numbers,
                  Indexed<float> to) {
  add_each(width, count, [=](size_t i) { return vectors[numbers[i]]; }, to);
}

}  // namespace tidemill::sparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tidemill::sparse {

HWY_EXPORT(copy_each);
HWY_EXPORT(add_indexed);
HWY_EXPORT(add_numbered);

void copy_vectors(size_t width, std::span<const float* const> vectors, float* out) {
  HWY_DYNAMIC_DISPATCH(copy_each)(width, vectors, out);
}

void add_vectors(size_t width, size_t count, Indexed<const float> from, Indexed<float> to) {
  HWY_DYNAMIC_DISPATCH(add_indexed)(width, count, from, to);
}

void add_vectors(size_t width, size_t count, const float* const* vectors, const uint32_t* numbers,
                 Indexed<float> to) {
  HWY_DYNAMIC_DISPATCH(add_numbered)(width, count, vectors, numbers, to);
}

}  // namespace tidemill::sparse
#endif
