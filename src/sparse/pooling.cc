#include "sparse/pooling.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/text.h"
#include "sparse/vector_sums.h"

namespace tidemill::sparse {
namespace {

using Layout = PoolingSpec::Layout;
using Mode = PoolingSpec::Mode;
using Names = std::array<std::string_view, 3>;

constexpr Names kLayouts = {"concat", "range", "lookup"};
constexpr Names kModes = {"sum", "mean", "max"};

template <class Choice>
Choice choice_named(const Names& names, std::string_view name, std::string_view setting) {
  const auto* const found = std::ranges::find(names, name);
  if (found == names.end()) {
    fail("{} must be {}, {} or {}, not {}", setting, names[0], names[1], names[2], quote(name));
  }
  return static_cast<Choice>(found - names.begin());
}

}  // namespace

PoolingSpec PoolingSpec::named(int64_t width, std::string_view layout, std::string_view mode) {
  return {in_range("embedding_size", width, 1, kMaxWidth),
          choice_named<Layout>(kLayouts, layout, "the layout"),
          choice_named<Mode>(kModes, mode, "embedding_bag_mode")};
}

std::string_view PoolingSpec::layout_name() const {
  return kLayouts.at(static_cast<size_t>(layout));
}

std::string_view PoolingSpec::mode_name() const { return kModes.at(static_cast<size_t>(mode)); }

Pooling::Pooling(const PoolingSpec& spec, std::shared_ptr<const Bags> bags)
    : spec_(spec), bags_(std::move(bags)), first_places_(1) {
  bool one_key_each = spec.layout != Layout::kRange;
  for (const FeatureKeys& feature : bags_->keys.features) {
    first_places_.push_back(first_places_.back() + feature.size());
    one_key_each &= !feature.multi_valued;
  }
  if (spec.layout == Layout::kLookup) place_lookups();
  unpooled_ = one_key_each || spec.layout == Layout::kLookup;
  if (unpooled_) spec_.mode = Mode::kSum;
}

void Pooling::place_lookups() {
  const std::vector<FeatureKeys>& features = bags_->keys.features;
  offsets_.resize(bags_->keys.rows * features.size() + 1);
  for (size_t f = 0; f < features.size(); ++f) {
    for (const uint32_t row : features[f].rows) ++offsets_[row * features.size() + f + 1];
  }
  std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
  lookup_indexes_.reserve(first_places_.back());
  for (size_t f = 0; f < features.size(); ++f) {
    const std::vector<uint32_t>& rows = features[f].rows;
    for (size_t i = 0; i < rows.size(); ++i) {
      const bool follows = i > 0 && rows[i] == rows[i - 1];
      lookup_indexes_.push_back(follows ? lookup_indexes_.back() + 1
                                        : offsets_[rows[i] * features.size() + f]);
    }
  }
}

Pooling::Destination Pooling::destination(size_t feature) const {
  const std::vector<FeatureKeys>& features = bags_->keys.features;
  if (spec_.layout == Layout::kLookup) {
    return {lookup_indexes_.data() + first_places_[feature], 1, 0};
  }
  if (spec_.layout == Layout::kRange) return {features[feature].rows.data(), 1, 0};
  return {features[feature].rows.data(), features.size(), feature};
}

size_t Pooling::first_vector(size_t row) const {
  if (spec_.layout == Layout::kRange) return row;
  const size_t cell = row * bags_->keys.features.size();
  return spec_.layout == Layout::kLookup ? offsets_[cell] : cell;
}

void Pooling::forward(const float* const* vectors, float* out, const Team& team) {
  // A block of output stays in the cache while each feature in turn adds to it.
  constexpr size_t kBlockFloats = 48 << 10;
  const uint32_t rows = bags_->keys.rows;
  const size_t row_floats = bags_->keys.features.size() * std::max(spec_.width, 8U);
  const auto block = static_cast<uint32_t>(std::max<size_t>(kBlockFloats / row_floats, 16));
  if (spec_.mode != Mode::kSum) sizes_.assign(output_vectors(), 0);
  if (spec_.mode == Mode::kMax) winners_.resize(output_vectors() * spec_.width);
  team.for_each((rows + block - 1) / block, [&](size_t index) {
    const auto from = static_cast<uint32_t>(index * block);
    const uint32_t to = std::min(from + block, rows);
    unpooled_ ? copy_rows(from, to, vectors, out) : pool_rows(from, to, vectors, out);
  });
}

std::vector<uint32_t> Pooling::forward_found(const RowBatch& found, float* out, const Team& team) {
  const Bags& bags = *bags_;
  std::vector<const float*> vectors(bags.distinct_count);
  std::vector<uint32_t> unseen(found.size());
  for (size_t f = 0; f < found.size(); ++f) {
    const float** const first = vectors.data() + bags.first_numbers[f];
    std::ranges::copy(found[f].rows, first);
    unseen[f] = found[f].unseen;
    for (size_t i = 0; found[f].unseen > 0 && i < found[f].rows.size(); ++i) {
      if (first[i] != nullptr) continue;
      first[i] = kZeros.data();
      unseen[f] += bags.distinct.features[f].times[i] - 1;
    }
  }
  forward(vectors.data(), out, team);
  return unseen;
}

std::pair<size_t, size_t> Pooling::keys_of(size_t feature, uint32_t from, uint32_t to) const {
  const FeatureKeys& keys = bags_->keys.features[feature];
  if (keys.size() == bags_->keys.rows && !keys.multi_valued) return {from, to};
  return {std::ranges::lower_bound(keys.rows, from) - keys.rows.begin(),
          std::ranges::lower_bound(keys.rows, to) - keys.rows.begin()};
}

// Writes the output once, from start to end.
void Pooling::copy_rows(uint32_t from, uint32_t to, const float* const* vectors, float* out) const {
  const size_t first = first_vector(from);
  std::vector<const float*> sources(first_vector(to) - first, kZeros.data());
  for (size_t f = 0; f < bags_->numbers.size(); ++f) {
    const uint32_t* const numbers = bags_->numbers[f].data();
    const Destination place = destination(f);
    const auto [begin, end] = keys_of(f, from, to);
    for (size_t i = begin; i < end; ++i) sources[place[i] - first] = vectors[numbers[i]];
  }
  copy_vectors(spec_.width, sources, out + first * spec_.width);
}

void Pooling::pool_rows(uint32_t from, uint32_t to, const float* const* vectors, float* out) {
  const size_t width = spec_.width;
  std::fill(out + first_vector(from) * width, out + first_vector(to) * width, 0.0F);
  for (size_t f = 0; f < bags_->numbers.size(); ++f) {
    const uint32_t* const numbers = bags_->numbers[f].data();
    const auto [begin, end] = keys_of(f, from, to);
    const Destination place = destination(f);
    if (spec_.mode != Mode::kMax) {
      add_vectors(width, end - begin, vectors, numbers + begin,
                  {out + place.offset * width, place.indexes + begin, place.stride * width});
    }
    for (size_t i = begin; spec_.mode != Mode::kSum && i < end; ++i) {
      const bool first = sizes_[place[i]]++ == 0;
      for (size_t j = 0, at = place[i] * width; spec_.mode == Mode::kMax && j < width; ++j, ++at) {
        const float value = vectors[numbers[i]][j];
        if (!first && value <= out[at]) continue;
        out[at] = value;
        winners_[at] = first_places_[f] + i;
      }
    }
  }
  for (size_t v = first_vector(from); spec_.mode == Mode::kMean && v < first_vector(to); ++v) {
    const float share = 1 / static_cast<float>(std::max(sizes_[v], 1U));
    for (size_t j = 0; j < width; ++j) out[v * width + j] *= share;
  }
}

void Pooling::backward(const float* gradient, float* sums, const Team& team) const {
  team.for_each(bags_->sharers.size(), [&](size_t space) {
    for (const uint32_t f : bags_->sharers[space]) {
      std::fill_n(sums + size_t{bags_->first_numbers[f]} * spec_.width,
                  bags_->distinct.features[f].size() * spec_.width, 0.0F);
      backward_feature(f, gradient, sums);
    }
  });
}

void Pooling::backward_feature(size_t feature, const float* gradient, float* sums) const {
  const size_t width = spec_.width;
  const std::vector<uint32_t>& numbers = bags_->numbers[feature];
  if (numbers.empty()) return;
  const Destination place = destination(feature);
  if (spec_.mode == Mode::kSum) {
    add_vectors(width, numbers.size(),
                {gradient + place.offset * width, place.indexes, place.stride * width},
                {sums, numbers.data(), width});
    return;
  }
  for (size_t i = 0; i < numbers.size(); ++i) {
    float* const sum = sums + numbers[i] * width;
    const size_t at = place[i] * width;
    if (spec_.mode == Mode::kMean) {
      const float share = 1 / static_cast<float>(sizes_[place[i]]);
      for (size_t j = 0; j < width; ++j) sum[j] += share * gradient[at + j];
    } else {
      const uint32_t self = first_places_[feature] + i;
      for (size_t j = 0; j < width; ++j) sum[j] += winners_[at + j] == self ? gradient[at + j] : 0;
    }
  }
}

}  // namespace tidemill::sparse
