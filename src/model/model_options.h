#pragma once

#include <optional>
#include <string>

#include "io/lookahead.h"
#include "model/learner_model.h"
#include "model/network.h"
#include "model/train_options.h"

// How the options of a run shape a new model, or change a continued one.
namespace tidemill::model {

// The one spelling of options.model. Fails for a name that is no model's.
std::string model_name(const TrainOptions& options);
bool is_learner(const std::string& name);

// Fails for options that no learner of this name takes.
void check_learner_options(const std::string& name, const TrainOptions& options);
// Its default learning rates depend on the first rows of `data`.
std::shared_ptr<LearnerModel> new_learner(const std::string& name, sparse::Schema schema,
                                          const io::Lookahead& data, const TrainOptions& options);
void change_learner(const TrainOptions& options, LearnerSpec& spec);

void change_network(const TrainOptions& options, Network& network);

}  // namespace tidemill::model
