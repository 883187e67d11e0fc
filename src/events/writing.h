#pragma once

#include <string>
#include <vector>

#include "base/progress.h"
#include "events/apps.h"
#include "events/id_index.h"

// Changes to a log by anything but the server's group commits and the cleaner.
namespace tidemill::events {

// Stores every event of these files of JSON lines, or none.
Json import_events(Store& store, const LogName& name, const std::vector<std::string>& patterns,
                   Progress& progress);

// Stores every event of a JSON array, or none, and returns their ids.
std::vector<std::string> insert_events(Store& store, const LogName& name, std::string_view array,
                                       IdIndexes& known);

enum class Erasure : uint8_t { kDone, kNotFound, kBeingCompressed };
// Of the event that a Finder has found.
Erasure erase_event(Database& database, int64_t app, int64_t log, int64_t number,
                    std::string_view id);

}  // namespace tidemill::events
