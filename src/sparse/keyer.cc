#include "sparse/keyer.h"

#include <map>

#include "base/text.h"
#include "sparse/cells.h"

namespace tidemill::sparse {

Keyer::Keyer(const Schema& schema) : spaces_(schema.spaces()) {
  const size_t features = schema.features.size();
  std::map<std::pair<std::string, std::string>, size_t> slots;
  const auto slot_of = [&](const Field& field, size_t if_new) {
    const auto [entry, added] = slots.try_emplace({field.column, field.alias}, if_new);
    if (added) {
      fields_.push_back({field.column, seed_for(field.alias),
                         contains_ignoring_case(schema.numeric, field.column), if_new});
      extra_slots_ += if_new >= features ? 1 : 0;
    }
    return entry->second;
  };

  for (size_t f = 0; f < features; ++f) {
    const Feature& feature = schema.features[f];
    if (feature.fields.size() == 1) slot_of(feature.fields.front(), f);
  }
  for (size_t f = 0; f < features; ++f) {
    DerivedFeature derived{f};
    for (const Field& field : schema.features[f].fields) {
      derived.slots.push_back(slot_of(field, features + extra_slots_));
    }
    if (derived.slots != std::vector{f}) derived_.push_back(std::move(derived));
  }
}

void Keyer::key(int64_t rows, const ColumnFinder& find, KeyBatch& out) const {
  thread_local std::vector<FeatureKeys> extra;
  thread_local FeatureKeys partial;
  const size_t features = spaces_.size();
  extra.resize(extra_slots_);
  out.rows = static_cast<uint32_t>(rows);
  out.features.resize(features);
  const auto at = [&](size_t slot) -> FeatureKeys& {
    return slot < features ? out.features[slot] : extra[slot - features];
  };

  for (const KeyedField& field : fields_) {
    const Cells cells(find(field.column), field.column);
    if (field.numeric) {
      key_buckets(cells, field.seed, field.column, at(field.slot));
    } else {
      key_values(cells, field.seed, at(field.slot));
    }
  }
  for (const DerivedFeature& derived : derived_) {
    FeatureKeys& keys = out.features[derived.feature];
    keys = at(derived.slots.front());
    for (size_t i = 1; i < derived.slots.size(); ++i) {
      key_cross(keys, at(derived.slots[i]), partial);
      std::swap(keys, partial);
    }
  }
  for (size_t f = 0; f < features; ++f) out.features[f].space = spaces_[f];
}

void drop_weightless_rows(const std::vector<float>& weights, KeyBatch& batch) {
  for (FeatureKeys& feature : batch.features) {
    size_t kept = 0;
    for (size_t i = 0; i < feature.size(); ++i) {
      const uint32_t row = feature.rows[i];
      feature.keys[kept] = feature.keys[i];
      feature.rows[kept] = row;
      kept += weights[row] > 0 ? 1 : 0;
    }
    feature.keys.resize(kept);
    feature.rows.resize(kept);
  }
}

}  // namespace tidemill::sparse
