#pragma once

#include <functional>
#include <optional>

#include "base/progress.h"
#include "features/feature_set.h"
#include "features/shelf.h"
#include "features/validator.h"
#include "io/scan.h"

namespace tidemill::features {

// Reads a set's stored rows for some of its features. They come as the entities, the two times and
// the arrival number, and then as those features or as what Windows::evaluate() gives. Thread-safe.
class History {
 public:
  // `features` are places among those that the set offers. The set must outlive this.
  History(const FeatureSet& set, const std::vector<size_t>& features);
  explicit History(const FeatureSet& set);

  const Windows& windows() const { return windows_; }
  // The stored columns that it reads.
  std::vector<std::string> columns() const;
  // How far back a row may matter, in microseconds. Nothing for all time.
  std::optional<int64_t> reach() const;

  // `batch` has the stored columns, in any type that converts. Throws RowError.
  Rows convert(const io::Batch& batch) const;
  Rows no_rows() const;

  // As io::scan(). In a Delta table, files lack the features that were added after them.
  void scan(const io::Dataset& data, bool is_delta, Progress& progress,
            const std::function<void(const Rows&, io::Turn&)>& each) const;

 private:
  Rows with_inputs(const Rows& stored) const;

  const FeatureSet& set_;
  Windows windows_;
  Validator validator_;
};

}  // namespace tidemill::features
