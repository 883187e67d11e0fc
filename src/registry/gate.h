#pragma once

#include <string>

#include "model/evaluate.h"

namespace tidemill::registry {

// The data options are those of the gate's data.
struct GateOptions : model::DataOptions {
  // log_loss or auc.
  std::string gate_metric = "log_loss";
  // How much worse a model may be and still pass.
  double gate_tolerance = 0;
};

// Fails if `candidate` is worse on `data` than `live`, if there is one. Returns the figures.
model::Json pass_gate(const model::Predictor& candidate, const model::Predictor* live,
                      const io::Dataset& data, const GateOptions& options, Progress& progress);

}  // namespace tidemill::registry
