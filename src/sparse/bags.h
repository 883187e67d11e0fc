#pragma once

#include <cstdint>
#include <vector>

#include "sparse/keys.h"

namespace tidemill::sparse {

// A batch of keys in which each different key has a number, so that it is looked up and updated
// once. It says nothing of any table, and so can be made ahead of its turn.
struct Bags {
  explicit Bags(KeyBatch batch);

  KeyBatch keys;
  // Of each feature, the number of each of its keys.
  std::vector<std::vector<uint32_t>> numbers;
  // Each key once, with its `times`, under the first feature that has it.
  KeyBatch distinct;
  // The number of the first key of each feature of `distinct`. The others follow in order.
  std::vector<uint32_t> first_numbers;
  size_t key_count = 0;
  uint32_t distinct_count = 0;
  // The features of each space.
  std::vector<std::vector<uint32_t>> sharers;
};

}  // namespace tidemill::sparse
