#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tidemill::sparse {

// Vector i starts at `base + indexes[i] * stride`.
template <class Float>
struct Indexed {
  Float* base;
  const uint32_t* indexes;
  size_t stride;

  Float* operator[](size_t i) const { return base + indexes[i] * stride; }
};

void copy_vectors(size_t width, std::span<const float* const> vectors, float* out);

// Both add `count` vectors of `width` floats, in order, each to its own in `to`.
void add_vectors(size_t width, size_t count, Indexed<const float> from, Indexed<float> to);
void add_vectors(size_t width, size_t count, const float* const* vectors, const uint32_t* numbers,
                 Indexed<float> to);

}  // namespace tidemill::sparse
