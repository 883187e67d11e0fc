#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "features/feature_set.h"

namespace tidemill::features {

// Where the features that were asked for come from, offline or online.
struct Plan {
  struct Place {
    size_t part = 0;
    // Among that part's features.
    size_t slot = 0;
  };

  // What is wanted of one set.
  struct Part {
    std::shared_ptr<const FeatureSet> set;
    // Places among those that it offers.
    std::vector<size_t> features;
    // What each row must give: its entities, or the fields of the request.
    std::vector<Field> needs;
    // Of a derived set: the features that it reads, under their names in its formulas.
    std::vector<std::pair<Field, Place>> inputs;

    const Field& field(size_t slot) const { return set->offered[features[slot]]; }
  };

  struct Output {
    std::string name;
    Place place;
    // A hash of its definition, and of those that it reads.
    uint32_t meaning = 0;
  };

  using Finder = std::function<std::shared_ptr<const FeatureSet>(const std::string& name)>;

  // Each reference is "set:feature" or "set:*".
  Plan(const std::vector<std::string>& references, bool full_names, const Finder& find);

  const Field& field(Place place) const { return parts[place.part].field(place.slot); }
  // What a model keeps, so that a server can look the feature up.
  std::string note_of(const Output& output) const;

  std::vector<Part> parts;
  std::vector<Output> outputs;

 private:
  size_t part_named(const std::string& name, const Finder& find);
  uint32_t meaning_of(Place place) const;
  Place add(size_t part, size_t feature, const Finder& find);
};

}  // namespace tidemill::features
