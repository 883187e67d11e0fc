#include "model/predictor.h"

#include <algorithm>
#include <set>

#include "base/text.h"

namespace tidemill::model {

uint64_t History::rows_read() const {
  uint64_t rows = 0;
  for (const Run& run : runs) rows += run.rows;
  return rows;
}

std::vector<TableFeature> Predictor::features() const {
  std::vector<TableFeature> all;
  for (const ScoredTable& named : scored_tables()) {
    const std::vector<uint32_t> spaces = named.schema->spaces();
    for (size_t f = 0; f < spaces.size(); ++f) {
      all.push_back({named.name, &named.schema->features[f], named.rows->size_of(spaces[f])});
    }
  }
  return all;
}

sparse::Schema Predictor::merged_schema() const {
  sparse::Schema merged;
  std::set<std::string> earlier;
  for (const ScoredTable& named : scored_tables()) {
    for (const sparse::Feature& feature : named.schema->features) {
      if (!earlier.contains(feature.name())) merged.features.push_back(feature);
    }
    for (const sparse::Feature& feature : named.schema->features) earlier.insert(feature.name());
    for (const std::string& column : named.schema->numeric) {
      if (!contains_ignoring_case(merged.numeric, column)) merged.numeric.push_back(column);
    }
  }
  return merged;
}

sparse::SpaceSize Predictor::size() const {
  sparse::SpaceSize total;
  for (const ScoredTable& named : scored_tables()) total += named.rows->total_size();
  return total;
}

}  // namespace tidemill::model
