#pragma once

#include <string>

#include "model/model.h"

namespace tidemill::model {

// The parts of a checkpoint's description that all models have. Reading throws Error or a JSON
// exception.
Json history_to_json(const History& history);
void history_from_json(const Json& json, size_t features, History& history);
Json schema_to_json(const sparse::Schema& schema);
sparse::Schema schema_from_json(const Json& json);

Json quality_to_json(const Quality& quality);
Json run_to_json(const Run& run);
// With what a report leaves out.
Json stored_run(const Run& run);
Run restored_run(const Json& json, size_t features);

// File names need not be UTF-8, so bytes that are not are replaced.
std::string to_text(const Json& json, int indent = -1);

}  // namespace tidemill::model
