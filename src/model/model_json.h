#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "model/model.h"

namespace tidemill::model {

using Json = nlohmann::ordered_json;

// All of a model but its table and probes, as a checkpoint stores it.
Json model_to_json(const Model& model);
// The model's table is empty. Throws Error or a JSON exception.
std::unique_ptr<Model> model_from_json(const Json& json);

Json quality_to_json(const Quality& quality);
Json run_to_json(const Run& run);

// File names need not be UTF-8, so bytes that are not are replaced.
std::string to_text(const Json& json, int indent = -1);

}  // namespace tidemill::model
