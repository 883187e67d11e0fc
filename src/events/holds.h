#pragma once

#include <optional>
#include <string>

#include "events/database.h"

// A reader that copies a log says how far it has come, and the cleaner spares the events after
// that.
namespace tidemill::events {

std::optional<int64_t> hold_of(Database& database, int64_t log, const std::string& holder);
// These two are for a transaction that writes. A hold that has ended is still known.
void set_hold(Database& database, int64_t log, const std::string& holder, int64_t through);
void end_holds(Database& database, const std::string& holder);

struct Hold {
  std::string holder;
  int64_t through = INT64_MAX;
};

Hold earliest_hold(Database& database, int64_t log);

}  // namespace tidemill::events
