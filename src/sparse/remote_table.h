#pragma once

#include <memory>
#include <span>

#include "sparse/bags.h"
#include "sparse/row_source.h"

namespace tidemill::sparse {

// Keys, and for each of their features the gradients of its keys, one after another.
struct KeyGradients {
  const KeyBatch& keys;
  std::span<float* const> firsts;
  // Whether a key may be listed twice.
  bool may_repeat = false;
};

// Copies of the rows of a batch's distinct keys.
struct BorrowedRows {
  // In the order of the keys' numbers.
  std::vector<float> floats;
  // For Bags::distinct.
  RowBatch found;

  // The same for Bags::keys.
  void spread(const Bags& bags, RowBatch& rows) const;
};

// A table whose rows are in other processes. Thread-safe. Changes are applied in the order of the
// calls, which do not wait for that.
class RemoteTable : public RowSource {
 public:
  [[nodiscard]] Lease find(const KeyBatch& keys, RowBatch& rows,
                           const Team& team = Team()) const final;

  // Of an embedding's rows, only the vectors.
  virtual void pull(const Bags& bags, bool adding, BorrowedRows& rows) const = 0;
  // The next pull() also asks for these rows, which then lack the step between the two.
  virtual void expect(std::shared_ptr<const Bags> bags) = 0;
  virtual void step(const KeyGradients& gradients) = 0;
  // Gives back whole rows that were learned from here. Others may have changed them meanwhile.
  virtual void give_back(const Bags& bags, std::span<const float> before,
                         std::span<const float> after) = 0;
};

}  // namespace tidemill::sparse
