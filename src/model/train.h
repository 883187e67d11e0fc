#pragma once

#include <memory>

#include "base/progress.h"
#include "io/source.h"
#include "model/model.h"
#include "model/network_maker.h"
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

}  // namespace tidemill::model
