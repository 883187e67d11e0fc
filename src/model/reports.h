#pragma once

#include "model/evaluate.h"
#include "model/model_json.h"
#include "model/train_options.h"

// Results as users get them, from --json and from Python.
namespace tidemill::model {

Json last_run_report(const Predictor& model);
Json evaluation_report(const Evaluation& evaluation, const Predictor& model);
// Evaluates a model that has just been trained with `options`.
Json test_report(const Predictor& model, const io::Dataset& test, const TrainOptions& options,
                 Progress& progress);
Json inspection_report(const Predictor& model);

}  // namespace tidemill::model
