#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "io/scan.h"
#include "model/dealer.h"
#include "model/minibatch.h"

namespace tidemill::model {

constexpr uint32_t kMaxBatchSize = 1 << 24;

struct BatchSettings {
  uint32_t batch_size = 0;
  // Both may be empty.
  std::string label;
  std::string weight;
  bool shuffle = false;
  double negative_rate = 1;
  uint64_t seed = 0;
  // The number of the first row, over all passes.
  uint64_t first_row = 0;
};

// Turns the pieces of a scan into minibatches. Each path that the user gave ends a batch, so that
// training on two in one run equals training on them in two runs.
class Batcher {
 public:
  // Is called in the order of the data.
  using Deliver = std::function<void(std::shared_ptr<Minibatch>)>;

  Batcher(Inputs inputs, BatchSettings settings, Deliver deliver);

  // Thread-safe.
  void add(const io::Batch& batch, io::Turn& turn);
  void finish();
  // Before any were dropped.
  uint64_t rows_read() const { return rows_read_; }

 private:
  Dealer new_dealer() const;

  std::shared_ptr<const Inputs> inputs_;
  BatchSettings settings_;
  Deliver deliver_;
  InputReader reader_;
  TargetReader targets_;
  std::atomic<uint64_t> rows_read_ = 0;
  size_t input_ = 0;
  Dealer dealer_;
};

}  // namespace tidemill::model
