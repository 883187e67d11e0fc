#pragma once

#include <string>

#include "model/model_json.h"

// The reports of model/reports.h, for people to read.
namespace tidemill::cli {

std::string training_text(const model::Json& report);
std::string evaluation_text(const model::Json& report);
std::string inspection_text(const model::Json& report);

}  // namespace tidemill::cli
