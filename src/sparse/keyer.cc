#include "sparse/keyer.h"

#include <arrow/array/array_binary.h>
#include <arrow/buffer.h>

#include <map>

#include "base/text.h"
#include "base/units.h"
#include "sparse/cells.h"

namespace tidemill::sparse {
namespace {

// The cells as text in which `separator` has become the usual one.
std::shared_ptr<arrow::Array> split_at(std::string_view separator, const Cells& cells,
                                       int64_t rows) {
  std::vector<int64_t> ends(rows + 1);
  std::string bytes;
  const auto add = [&](uint32_t row, std::string_view value) {
    if (ends[row + 1] > 0) bytes += kValueSeparator;
    ends[row + 1] = std::ssize(bytes += value);
  };
  cells.for_each([&]<class Value>(uint32_t row, Value value) {
    if constexpr (std::is_same_v<Value, RawText>) {
      std::string_view rest = value.view();
      for (size_t at = 0; (at = rest.find(separator)) != std::string_view::npos;) {
        add(row, rest.substr(0, at));
        rest.remove_prefix(at + separator.size());
      }
      add(row, rest);
    } else if constexpr (std::is_integral_v<Value>) {
      add(row, std::to_string(value));
    } else {
      add(row, number_text(value));
    }
  });
  for (int64_t row = 0; row < rows; ++row) ends[row + 1] = std::max(ends[row], ends[row + 1]);
  return std::make_shared<arrow::LargeBinaryArray>(rows, arrow::Buffer::FromVector(std::move(ends)),
                                                   arrow::Buffer::FromString(std::move(bytes)));
}

void repeat_for_rows(FeatureKeys& feature, uint32_t rows) {
  const size_t each = feature.size();
  feature.keys.resize(each * rows);
  feature.rows.resize(each * rows);
  for (size_t i = 0; i < each; ++i) {
    const uint64_t key = feature.keys[i];
    for (uint32_t row = 0; row < rows; ++row) {
      feature.keys[row * each + i] = key;
      feature.rows[row * each + i] = row;
    }
  }
  feature.capped_rows *= rows;
}

}  // namespace

Keyer::Keyer(const Schema& schema) : spaces_(schema.spaces()), separator_(schema.separator) {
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

void Keyer::key(int64_t rows, const ColumnFinder& find, KeyBatch& out, size_t most_keys) const {
  thread_local std::vector<FeatureKeys> extra;
  thread_local FeatureKeys partial;
  // For each slot, whether it holds the keys of one row for all.
  thread_local std::vector<uint8_t> shared;
  const size_t features = spaces_.size();
  extra.resize(extra_slots_);
  shared.assign(features + extra_slots_, 0);
  out.rows = static_cast<uint32_t>(rows);
  out.features.resize(features);
  const auto at = [&](size_t slot) -> FeatureKeys& {
    return slot < features ? out.features[slot] : extra[slot - features];
  };
  size_t total = 0;
  const auto count = [&](size_t slot) {
    total += at(slot).size() * (shared[slot] != 0 ? rows : 1);
    if (total > most_keys) {
      throw TooManyKeys(fmt::format("the rows have more than the limit of {} values and crosses",
                                    format_count(most_keys)));
    }
  };
  const auto derive = [&](const DerivedFeature& derived) {
    FeatureKeys& keys = out.features[derived.feature];
    keys = at(derived.slots.front());
    for (size_t i = 1; i < derived.slots.size(); ++i) {
      key_cross(keys, at(derived.slots[i]), partial);
      std::swap(keys, partial);
    }
    count(derived.feature);
  };

  for (const KeyedField& field : fields_) {
    Cells cells = find(field.column);
    const auto length = static_cast<int64_t>(cells.row_count());
    shared[field.slot] = length != rows ? 1 : 0;
    if (!separator_.empty()) cells = Cells(split_at(separator_, cells, length), field.column);
    if (field.numeric) {
      key_buckets(cells, field.seed, field.column, at(field.slot));
    } else {
      key_values(cells, field.seed, at(field.slot));
    }
    count(field.slot);
  }
  for (const DerivedFeature& derived : derived_) {
    if (!std::ranges::all_of(derived.slots, [](size_t slot) { return shared[slot]; })) continue;
    shared[derived.feature] = 1;
    derive(derived);
  }
  for (size_t slot = 0; slot < shared.size(); ++slot) {
    if (shared[slot] != 0) repeat_for_rows(at(slot), out.rows);
  }
  for (const DerivedFeature& derived : derived_) {
    if (shared[derived.feature] == 0) derive(derived);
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
