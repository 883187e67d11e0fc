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

// With `replaces`, fails if the folder no longer holds that generation.
void save_checkpoint(const Model& model, const io::Location& folder, int threads = 0,
                     const std::optional<std::string>& replaces = std::nullopt);

}  // namespace tidemill::model
