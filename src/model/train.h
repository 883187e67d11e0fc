#pragma once

#include <memory>
#include <optional>

#include "base/progress.h"
#include "io/source.h"
#include "model/model.h"
#include "model/train_options.h"

namespace tidemill::model {

// One run: starts a model or loads options.from, trains it, and saves it to options.out if given.
// Settings, columns and the destination are checked before the first row is learned from. That
// includes the columns of `test`, data that the caller means to evaluate afterwards.
std::unique_ptr<Model> train(const io::Dataset& data, const TrainOptions& options,
                             Progress& progress, const io::Dataset* test = nullptr);

}  // namespace tidemill::model
