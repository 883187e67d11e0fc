#pragma once

#include <cstddef>
#include <cstdint>
#include <shared_mutex>
#include <vector>

#include "base/team.h"
#include "sparse/keys.h"

namespace tidemill::sparse {

// Where each key's row is, or null for a key that has none.
struct FoundRows {
  std::vector<float*> rows;
  // How many keys had no row when they were met.
  size_t unseen = 0;
  // What `rows` points into, for a table that does not store floats.
  std::vector<float> decoded;
};

// One FoundRows for each feature of a KeyBatch.
using RowBatch = std::vector<FoundRows>;

struct SpaceSize {
  uint64_t keys = 0;
  uint64_t waiting = 0;
  uint64_t bytes = 0;

  void operator+=(const SpaceSize& more) {
    *this = {keys + more.keys, waiting + more.waiting, bytes + more.bytes};
  }
};

// A table as scoring reads it. Thread-safe.
class RowSource {
 public:
  // Rows do not move or go while one is held. A thread must hold at most one.
  using Lease = std::shared_lock<std::shared_mutex>;

  virtual ~RowSource() = default;

  [[nodiscard]] virtual Lease find(const KeyBatch& keys, RowBatch& rows,
                                   const Team& team = Team()) const = 0;
  virtual size_t space_count() const = 0;
  virtual SpaceSize size_of(size_t space) const = 0;

  SpaceSize total_size() const {
    SpaceSize total;
    for (size_t space = 0; space < space_count(); ++space) total += size_of(space);
    return total;
  }
};

}  // namespace tidemill::sparse
