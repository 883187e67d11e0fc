#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/location.h"
#include "model/model.h"

namespace tidemill::model {

struct Checkpoint {
  std::unique_ptr<Model> model;
  std::string generation;
};

// Verifies every byte. A model that is replaced meanwhile is read again.
Checkpoint load_checkpoint(const io::Location& folder, int threads = 0);

// A continued model replaces its ancestor only if no other run has meanwhile. Returns the ancestor
// for a later save of the same model.
std::optional<Ancestor> save_checkpoint(const Model& model, const std::optional<Ancestor>& ancestor,
                                        const io::Location& folder, int threads = 0);

}  // namespace tidemill::model
