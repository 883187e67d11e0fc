#pragma once

#include <memory>
#include <optional>
#include <string>

#include "model/model.h"
#include "model/network_maker.h"
#include "model/train_options.h"

namespace tidemill::model {

// A model, and the first pass over the data for it.
struct Start {
  std::shared_ptr<Model> model;
  std::unique_ptr<io::Source> source;
};

// Makes a model for the data, or loads options.from, having checked that the two fit.
Start start_run(const io::Dataset& data, const TrainOptions& options, NetworkMaker& maker,
                Progress& progress);

// Its features' columns, the label and any weight.
std::vector<std::string> training_columns(const Model& model);

}  // namespace tidemill::model
