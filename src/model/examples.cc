#include "model/examples.h"

#include <utility>

namespace tidemill::model {

void Examples::assign(const sparse::KeyBatch& keys, const sparse::RowBatch& found,
                      bool with_features) {
  // Room for the most keys that each row could have saves counting the usual, single ones.
  size_t singles = 0;
  starts_.assign(keys.rows, 0);
  may_repeat_ = false;
  for (size_t f = 0; f < keys.features.size(); ++f) {
    const sparse::FeatureKeys& feature = keys.features[f];
    // Spaces are numbered by first use, so they fall behind the features once one is shared.
    may_repeat_ |= feature.multi_valued || feature.space != f;
    if (feature.multi_valued) {
      for (const uint32_t row : feature.rows) ++starts_[row];
    } else {
      ++singles;
    }
  }
  size_t total = 0;
  for (size_t& start : starts_) total += std::exchange(start, total) + singles;
  ends_ = starts_;
  if (rows_.size() < total) rows_.resize(total);
  features_.resize(with_features ? rows_.size() : 0);

  size_t* const ends = ends_.data();
  float** const out = rows_.data();
  for (size_t f = 0; f < keys.features.size(); ++f) {
    const std::span<const uint32_t> owners = keys.features[f].rows;
    float* const* const rows = found[f].rows.data();
    for (size_t i = 0; i < owners.size(); ++i) {
      size_t& end = ends[owners[i]];
      float* const row = rows[i];
      out[end] = row;
      if (with_features) features_[end] = static_cast<uint16_t>(f);
      end += row != nullptr ? 1 : 0;
    }
  }
}

}  // namespace tidemill::model
