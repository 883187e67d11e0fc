#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "cluster/plan.h"
#include "model/generation_writer.h"
#include "model/train.h"

namespace tidemill::cluster {

// Starts and ends a run whose rows workers learn from. It loads no stored table. Unless finish()
// returns, options.out keeps the model that it had.
class Coordinator {
 public:
  // `sample` has the columns of the data, and for a new model its first rows.
  Coordinator(const io::Dataset& sample, model::TrainOptions options, model::NetworkMaker& maker,
              Progress& progress);

  const Plan& plan() const { return plan_; }
  // Those that a worker reads.
  const std::vector<std::string>& columns() const { return columns_; }

  // From what train_share() and Keeper::train() gave, by rank. Returns the run's report.
  model::Json finish(const std::vector<model::Json>& workers,
                     const std::vector<model::Json>& servers, Progress& progress);

 private:
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  model::TrainOptions options_;
  model::Run run_;
  Plan plan_;
  std::vector<std::string> columns_;
  std::unique_ptr<model::GenerationWriter> writer_;
};

}  // namespace tidemill::cluster
