#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tidemill::sparse {

constexpr size_t kMaxFeatures = 10'000;
constexpr size_t kMaxCrossColumns = 16;

// A column, and the name that it is keyed under. Columns with one alias share their keys.
struct Field {
  std::string column;
  std::string alias;

  bool operator==(const Field&) const = default;
};

// One field, or the cross of several.
struct Feature {
  std::vector<Field> fields;

  // As in a combine schema: a#b@c
  std::string name() const;
  // The aliases alone: a#c. Features with the same one share rows of the table.
  std::string space_name() const;
  bool operator==(const Feature&) const = default;
};

// How rows become keys.
struct Schema {
  std::vector<Feature> features;
  // Columns whose numbers are keyed by bucket.
  std::vector<std::string> numeric;
  // Splits the values in a cell, as \001 always does. Empty for no other.
  std::string separator;

  // Each once, in order of first use.
  std::vector<std::string> columns() const;
  // For each feature, its space of the table. Spaces are numbered in order of first use.
  std::vector<uint32_t> spaces() const;
  size_t space_count() const;
  bool operator==(const Schema&) const = default;
};

// `source` names the file in errors.
std::vector<Feature> parse_combine_schema(std::string_view text, std::string_view source);
// Names by position. A position that the file skips has an empty name.
std::vector<std::string> parse_column_names(std::string_view text, std::string_view source);

}  // namespace tidemill::sparse
