#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/team.h"
#include "sparse/bags.h"
#include "sparse/row_source.h"

namespace tidemill::sparse {

constexpr uint32_t kMaxWidth = 4096;
// What a key without a row reads as.
inline constexpr std::array<float, kMaxWidth> kZeros{};

// Which keys' vectors become one vector, and how.
struct PoolingSpec {
  // A vector for each feature of each row, for each row, or for each key.
  enum class Layout : uint8_t { kConcat, kRange, kLookup };
  enum class Mode : uint8_t { kSum, kMean, kMax };

  uint32_t width = 0;
  Layout layout = Layout::kConcat;
  Mode mode = Mode::kSum;

  // From the names that the two methods below give.
  static PoolingSpec named(int64_t width, std::string_view layout, std::string_view mode);
  std::string_view layout_name() const;
  std::string_view mode_name() const;
  bool operator==(const PoolingSpec&) const = default;
};

// One batch's way from the vectors of its distinct keys to the output, and its gradient's way back.
// The result does not depend on the number of threads. A bag without keys gives zeros.
class Pooling {
 public:
  Pooling(const PoolingSpec& spec, std::shared_ptr<const Bags> bags);

  const Bags& bags() const { return *bags_; }
  const std::shared_ptr<const Bags>& shared_bags() const { return bags_; }
  const PoolingSpec& spec() const { return spec_; }
  size_t output_vectors() const { return first_vector(bags_->keys.rows); }
  // For kLookup: the first vector of each feature of each row, and at last their count.
  std::span<const int64_t> offsets() const { return offsets_; }

  // `vectors` are those of the distinct keys.
  void forward(const float* const* vectors, float* out, const Team& team);
  // The same from their rows. Returns how many of each feature's values had no row.
  std::vector<uint32_t> forward_found(const RowBatch& found, float* out, const Team& team);
  // Writes each distinct key's summed gradient to `sums`.
  void backward(const float* gradient, float* sums, const Team& team) const;

 private:
  // Key i of a feature goes to output vector `indexes[i] * stride + offset`.
  struct Destination {
    const uint32_t* indexes;
    size_t stride;
    size_t offset;

    size_t operator[](size_t key) const { return indexes[key] * stride + offset; }
  };

  Destination destination(size_t feature) const;
  size_t first_vector(size_t row) const;
  void place_lookups();
  // The range of a feature's keys that is in these rows.
  std::pair<size_t, size_t> keys_of(size_t feature, uint32_t from, uint32_t to) const;
  void copy_rows(uint32_t from, uint32_t to, const float* const* vectors, float* out) const;
  void pool_rows(uint32_t from, uint32_t to, const float* const* vectors, float* out);
  void backward_feature(size_t feature, const float* gradient, float* sums) const;

  PoolingSpec spec_;
  std::shared_ptr<const Bags> bags_;
  // No output vector has more than one key.
  bool unpooled_ = false;
  // Of all the batch's keys, feature after feature, the place of each feature's first.
  std::vector<uint32_t> first_places_;
  std::vector<int64_t> offsets_;
  std::vector<uint32_t> lookup_indexes_;
  // For kMean and kMax, the keys of each output vector.
  std::vector<uint32_t> sizes_;
  // For kMax, the place of the key that gave each output float.
  std::vector<uint32_t> winners_;
};

}  // namespace tidemill::sparse
