#pragma once

#include <memory>

#include "base/progress.h"
#include "io/source.h"
#include "model/model.h"
#include "model/network_maker.h"
#include "model/run_start.h"
#include "model/train_options.h"

namespace tidemill::model {

struct TrainingData {
  const io::Dataset& train;
  // For early stopping.
  const io::Dataset* validation = nullptr;
  // Data that the caller means to evaluate afterwards.
  const io::Dataset* test = nullptr;
};

// One run: starts a model or loads options.from, trains it, and saves it to options.out if given.
// Settings, the destination and the columns of all data are checked before the first row is learned
// from.
std::shared_ptr<Model> train(const TrainingData& data, const TrainOptions& options,
                             NetworkMaker& maker, Progress& progress);

// Its steps, for a run that several processes share.

// Makes or loads the model, and readies it and `run`.
Start begin_run(const TrainingData& data, const TrainOptions& options, NetworkMaker& maker,
                Run& run, Progress& progress);
void run_epochs(const TrainingData& data, const TrainOptions& options, Start& start, Run& run,
                Progress& progress);
// Once the run is the last of the model's.
void close_run(Model& model, const TrainOptions& options, Progress& progress);

}  // namespace tidemill::model
