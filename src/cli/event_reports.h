#pragma once

#include <string>

#include "events/event.h"

// The event store's reports, for people to read.
namespace tidemill::cli {

std::string new_key_text(const events::Json& report);
std::string apps_text(const events::Json& report);
// Of an app, a channel or a key.
std::string deletion_text(const events::Json& report);
std::string import_text(const events::Json& report);
std::string clean_text(const events::Json& report);
std::string undo_text(const events::Json& report);

}  // namespace tidemill::cli
