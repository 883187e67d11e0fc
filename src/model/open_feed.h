#pragma once

#include <memory>

#include "model/feed.h"
#include "model/train_options.h"

namespace tidemill::model {

// Batches for a user's own loop. Takes the layout, label, weight, batch_size, shuffle and seed from
// `options`. Without a batch_size, all rows are one batch.
std::unique_ptr<Feed> open_feed(const io::Dataset& data, Inputs inputs,
                                const TrainOptions& options);

}  // namespace tidemill::model
