#include "model/model.h"

#include <algorithm>
#include <set>

#include "base/text.h"

namespace tidemill::model {

uint64_t History::rows_read() const {
  uint64_t rows = 0;
  for (const Run& run : runs) rows += run.rows;
  return rows;
}

std::vector<TableFeature> Model::features() const {
  std::vector<TableFeature> all;
  for (const NamedTable& named : tables()) {
    const std::vector<uint32_t> spaces = named.schema->spaces();
    for (size_t f = 0; f < spaces.size(); ++f) {
      all.push_back({named.name, &named.schema->features[f], &named.table->space(spaces[f])});
    }
  }
  return all;
}

sparse::Schema Model::merged_schema() const {
  sparse::Schema merged;
  std::set<std::string> earlier;
  for (const NamedTable& named : tables()) {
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

sparse::Space::Counts Model::counts() const {
  sparse::Space::Counts total;
  for (const NamedTable& named : tables()) {
    total.keys += named.table->counts().keys;
    total.waiting += named.table->counts().waiting;
  }
  return total;
}

}  // namespace tidemill::model
