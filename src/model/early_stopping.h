#pragma once

#include <optional>
#include <string>

#include "io/location.h"
#include "model/network.h"
#include "model/train_options.h"

namespace tidemill::model {

// Measures a network on validation data after each epoch, and in the end puts it back as it was
// after the best one. That state waits in a temporary folder, not in memory.
class EarlyStopping {
 public:
  EarlyStopping(Network& network, const io::Dataset& validation, const TrainOptions& options);
  EarlyStopping(const EarlyStopping&) = delete;
  EarlyStopping& operator=(const EarlyStopping&) = delete;
  ~EarlyStopping();

  // Adds to `run`, and returns whether to go on.
  bool after_epoch(Run& run, Progress& progress);
  void finish(const Run& run, Progress& progress);

 private:
  double loss_of(const Quality& quality) const;

  Network& network_;
  const io::Dataset& validation_;
  int threads_;
  // 0 never stops, and keeps the last epoch.
  uint32_t patience_;
  bool by_auc_;
  std::optional<io::Location> folder_;
};

}  // namespace tidemill::model
