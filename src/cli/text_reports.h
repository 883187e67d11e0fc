#pragma once

#include <string>

#include "model/model_json.h"

// Reports, for people to read.
namespace tidemill::cli {

std::string training_text(const model::Json& report);
std::string evaluation_text(const model::Json& report);
std::string inspection_text(const model::Json& report);
std::string export_text(const model::Json& report);
// Of publish, rollback and release.
std::string publication_text(const model::Json& report);
std::string versions_text(const model::Json& report);

}  // namespace tidemill::cli
