#pragma once

#include "base/progress.h"
#include "io/source.h"
#include "model/model.h"

namespace tidemill::model {

// Learns from every row of `source` in order, and adds to `run` what it saw.
//
// Reading, keying and look-ups run on all threads. Logistic regression, and FM on a few cores, then
// take batches strictly in turn, so their result does not depend on the number of threads. Where
// learning is most of the work, neighbouring batches overlap.
void train_pass(Model& model, io::Source& source, int threads, Run& run, Progress& progress);

}  // namespace tidemill::model
