#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "sparse/cells.h"
#include "sparse/keys.h"
#include "sparse/schema.h"

namespace tidemill::sparse {

// A column with one row stands for all rows, and is keyed once.
using ColumnFinder = std::function<Cells(const std::string& name)>;

class TooManyKeys : public Error {
 public:
  using Error::Error;
};

// Turns batches of cells into keys by a schema. Thread-safe.
class Keyer {
 public:
  explicit Keyer(const Schema& schema);

  // Reuses the memory of `out`. Throws RowError, or TooManyKeys soon after it passes `most_keys`.
  void key(int64_t rows, const ColumnFinder& find, KeyBatch& out,
           size_t most_keys = SIZE_MAX) const;

 private:
  struct KeyedField {
    std::string column;
    uint64_t seed = 0;
    bool numeric = false;
    // Where its keys go: a feature that is this field alone, or else past the features.
    size_t slot = 0;
  };
  struct DerivedFeature {
    size_t feature = 0;
    std::vector<size_t> slots;
  };

  std::vector<KeyedField> fields_;
  std::vector<DerivedFeature> derived_;
  std::vector<uint32_t> spaces_;
  std::string separator_;
  size_t extra_slots_ = 0;
};

// Drops the keys of rows whose weight is zero.
void drop_weightless_rows(const std::vector<float>& weights, KeyBatch& batch);

}  // namespace tidemill::sparse
