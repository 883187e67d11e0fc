#pragma once

#include <memory>
#include <optional>

#include "io/location.h"
#include "model/model.h"
#include "model/network_maker.h"

namespace tidemill::model {

// Verifies every byte. A model that is replaced meanwhile is read again. Its ancestor is what was
// read. Without a `maker`, a network cannot score.
std::shared_ptr<Model> load_checkpoint(const io::Location& folder, int threads = 0,
                                       NetworkMaker* maker = nullptr);

// A continued model replaces its ancestor only if no other run has meanwhile. Returns the ancestor
// for a later save of the same model.
std::optional<Ancestor> save_checkpoint(const Model& model, const std::optional<Ancestor>& ancestor,
                                        const io::Location& folder, int threads = 0);

}  // namespace tidemill::model
