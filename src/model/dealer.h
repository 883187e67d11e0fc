#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "model/inputs.h"

namespace tidemill::model {

// Cuts rows into batches, in a way that does not depend on how they arrive. Rows whose weight is 0
// are dropped. Not thread-safe.
class Dealer {
 public:
  // With a seed, rows are shuffled within about `window` rows, or as many as have `most_keys` keys.
  Dealer(uint32_t batch_size, std::optional<uint64_t> shuffle_seed, size_t window,
         size_t most_keys);

  // Both append the batches that are ready.
  void deal(const KeyedRows& rows, std::vector<KeyedRows>& ready);
  // The rows left over are a batch too. If they are very few, their mean gradient would be noise,
  // so they join the batch before.
  void finish(std::vector<KeyedRows>& ready);

 private:
  // Piles of up to `capacity` rows. Each row goes onto one at random.
  struct Piles {
    uint32_t capacity;
    uint64_t seed;
    // With this many keys a pile is full too. 0 is no limit.
    size_t most_keys = 0;
    std::vector<std::unique_ptr<KeyedRows>> open;
    std::vector<size_t> keys;
    uint64_t dealt = 0;

    // Returns the piles that became full.
    std::vector<std::unique_ptr<KeyedRows>> deal(const KeyedRows& rows);
  };

  void cut(const KeyedRows& rows, std::vector<KeyedRows>& ready);

  std::optional<Piles> shuffler_;
  Piles cutter_;
  std::unique_ptr<KeyedRows> last_full_;
};

}  // namespace tidemill::model
