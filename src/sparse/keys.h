#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tidemill::sparse {

class Cells;

// The keys of one feature in a batch. Key i belongs to row rows[i], and rows ascend.
struct FeatureKeys {
  std::vector<uint64_t> keys;
  std::vector<uint32_t> rows;
  // In place of `rows`, where each key is given once: how often it occurred.
  std::vector<uint32_t> times;
  // The part of the table that holds these keys.
  uint32_t space = 0;
  // False if no row has more than one key.
  bool multi_valued = false;
  // Rows that had more than kMaxCrossKeys keys, and kept only the first.
  uint32_t capped_rows = 0;
  // Numbers with fractions that were keyed by value.
  uint32_t fractions = 0;

  size_t size() const { return keys.size(); }
  size_t rows_with_keys() const;
  // The keys of `count` rows from row `first` on, which becomes row 0.
  FeatureKeys slice(uint32_t first, uint32_t count) const;
};

struct KeyBatch {
  uint32_t rows = 0;
  std::vector<FeatureKeys> features;
};

constexpr size_t kMaxCrossKeys = 1000;

// Keys are part of the stored format, which docs/formats.md describes.
uint64_t seed_for(std::string_view name);
// `value` is canonical and not empty.
uint64_t value_key(std::string_view value, uint64_t seed);
// Two buckets for each doubling of magnitude: they start at ..., 1, 1.5, 2, 3, 4, 6, 8, 12, ...
uint32_t bucket_of(double number);

void key_values(const Cells& cells, uint64_t seed, FeatureKeys& out);
// Throws RowError for text that is not a number.
void key_buckets(const Cells& cells, uint64_t seed, std::string_view column, FeatureKeys& out);
// For each row, the pairs of a key from `left` and a key from `right`.
void key_cross(const FeatureKeys& left, const FeatureKeys& right, FeatureKeys& out);

}  // namespace tidemill::sparse
