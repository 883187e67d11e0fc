#pragma once

#include <memory>

#include "io/location.h"
#include "model/dense_graph.h"
#include "model/network_maker.h"
#include "model/predictor.h"

namespace tidemill::model {

// An export, or as load_checkpoint().
std::shared_ptr<Predictor> load_predictor(const io::Location& folder, int threads,
                                          NetworkMaker* maker, GraphCompiler compile);

}  // namespace tidemill::model
