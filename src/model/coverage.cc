#include "model/coverage.h"

namespace tidemill::model {

void add_coverage(const sparse::KeyBatch& keys, const sparse::RowBatch& found, uint64_t rows,
                  Coverage& coverage) {
  coverage.resize(keys.features.size());
  for (size_t f = 0; f < coverage.size(); ++f) {
    coverage[f].rows += rows;
    coverage[f].missing_rows += rows - keys.features[f].rows_with_keys();
    coverage[f].values += keys.features[f].size();
    coverage[f].unseen_values += found[f].unseen;
    coverage[f].fractions += keys.features[f].fractions;
    coverage[f].capped_rows += keys.features[f].capped_rows;
  }
}

}  // namespace tidemill::model
