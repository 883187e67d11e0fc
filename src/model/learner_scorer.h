#pragma once

#include <memory>

#include "model/learner.h"
#include "model/scorer.h"

namespace tidemill::model {

// `table` and `bias` must outlive it.
std::unique_ptr<Scorer> make_learner_scorer(const sparse::Schema& schema, const LearnerSpec& spec,
                                            const sparse::RowSource& table, const Bias& bias);

}  // namespace tidemill::model
