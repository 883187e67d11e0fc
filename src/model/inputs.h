#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "io/batch.h"
#include "model/targets.h"
#include "sparse/keyer.h"

namespace tidemill::model {

// Columns that are read as numbers.
struct Cast {
  std::vector<std::string> columns;
  // Stands for a cell without a value.
  double missing = 0;

  bool operator==(const Cast&) const = default;
};

// What the operators of a network read. Operators with equal needs share one entry.
struct Inputs {
  std::vector<sparse::Schema> schemas;
  std::vector<Cast> casts;

  void add(const sparse::Schema& schema);
  void add(const Cast& cast);
  // Each once.
  std::vector<std::string> columns() const;
};

// Rows as Inputs read them: keys for each schema, and for each cast its numbers, row by row.
struct KeyedRows {
  uint32_t size = 0;
  std::vector<sparse::KeyBatch> keys;
  std::vector<std::vector<double>> numbers;
  // Empty for rows without labels.
  Targets targets;

  // Without the targets.
  KeyedRows slice(uint32_t first, uint32_t count) const;
};

// Thread-safe.
class InputReader {
 public:
  explicit InputReader(const Inputs& inputs);

  // Both leave the targets alone, and throw as Keyer::key() does.
  void read(const io::Batch& batch, KeyedRows& rows) const;
  void read(int64_t count, const sparse::ColumnFinder& find, size_t most_keys,
            KeyedRows& rows) const;

 private:
  std::vector<sparse::Keyer> keyers_;
  std::vector<Cast> casts_;
};

}  // namespace tidemill::model
