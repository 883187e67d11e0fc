#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>

#include "sparse/pages.h"

namespace tidemill::sparse {

// Rows of floats, numbered from 1 without gaps. They live in chunks that double in size, so growing
// copies nothing and a row stays where it is. Not thread-safe.
class RowStore {
 public:
  explicit RowStore(uint32_t row_floats) : row_bytes_(row_floats * sizeof(float)) {}

  uint32_t size() const { return size_; }
  // The resident bytes of a store of `rows` rows.
  size_t bytes_for(size_t rows) const;

  // For a number that is not in use, gives an address that must not be used.
  float* row(uint32_t number) const {
    return reinterpret_cast<float*>(  // NOLINT(performance-no-int-to-ptr)
        origins_[top_bit(number)] + number * row_bytes_);
  }

  // New rows are zero. Shrinking gives memory back.
  void resize(uint32_t rows);
  // Visits all rows in order, several at a time.
  void for_each_run(const std::function<void(std::span<float>)>& visit) const;

 private:
  // Chunk b holds the rows whose number has b as its top bit. The first holds all below it too.
  static constexpr unsigned kFirstChunk = 9;

  static unsigned top_bit(uint32_t number) {
    return 31 ^ __builtin_clz(number | 1U << kFirstChunk);
  }
  static size_t first_of(unsigned chunk) { return chunk == kFirstChunk ? 1 : size_t{1} << chunk; }
  static size_t end_of(unsigned chunk) { return size_t{2} << chunk; }
  size_t chunk_bytes(unsigned chunk) const {
    return (end_of(chunk) - first_of(chunk)) * row_bytes_;
  }
  bool is_huge(unsigned chunk) const;

  size_t row_bytes_;
  uint32_t size_ = 0;
  // Where each chunk's row 0 would be.
  std::array<uintptr_t, 32> origins_{};
  std::array<Pages, 32> chunks_;
};

}  // namespace tidemill::sparse
