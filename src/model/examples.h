#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sparse/table.h"

namespace tidemill::model {

// The table rows of one input row, and the feature that each belongs to.
struct Example {
  std::span<float* const> rows;
  const uint16_t* features = nullptr;
};

// A batch regrouped from feature by feature, as the table gives it, to row by row, as the learners
// take it. Keys without a table row are left out.
class Examples {
 public:
  // Example::features is filled only `with_features`.
  void assign(const sparse::KeyBatch& keys, const sparse::RowBatch& found, bool with_features);

  size_t size() const { return ends_.size(); }
  Example operator[](size_t row) const {
    return {{rows_.data() + starts_[row], rows_.data() + ends_[row]},
            features_.empty() ? nullptr : features_.data() + starts_[row]};
  }
  // False if no example can hold a table row twice.
  bool may_repeat() const { return may_repeat_; }

 private:
  std::vector<size_t> starts_;
  std::vector<size_t> ends_;
  std::vector<float*> rows_;
  std::vector<uint16_t> features_;
  bool may_repeat_ = false;
};

}  // namespace tidemill::model
