#include "model/coverage.h"

namespace tidemill::model {

void FeatureCoverage::add(const sparse::FeatureKeys& keys, uint64_t batch_rows, uint64_t unseen) {
  rows += batch_rows;
  missing_rows += batch_rows - keys.rows_with_keys();
  values += keys.size();
  unseen_values += unseen;
  fractions += keys.fractions;
  capped_rows += keys.capped_rows;
}

void FeatureCoverage::operator+=(const FeatureCoverage& more) {
  rows += more.rows;
  missing_rows += more.missing_rows;
  values += more.values;
  unseen_values += more.unseen_values;
  fractions += more.fractions;
  capped_rows += more.capped_rows;
  keys_added += more.keys_added;
  keys_expired += more.keys_expired;
}

void add_coverage(const sparse::KeyBatch& keys, const sparse::RowBatch& found, uint64_t rows,
                  Coverage& coverage) {
  coverage.resize(keys.features.size());
  for (size_t f = 0; f < coverage.size(); ++f) {
    coverage[f].add(keys.features[f], rows, found[f].unseen);
  }
}

}  // namespace tidemill::model
