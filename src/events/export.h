#pragma once

#include "base/progress.h"
#include "events/apps.h"
#include "events/filter.h"
#include "io/location.h"

namespace tidemill::events {

// Writes events in the order of their arrival, and returns how many: as Parquet if the name ends in
// .parquet, and otherwise as JSON lines.
int64_t export_events(Store& store, const LogName& name, const Filter& filter,
                      const io::Location& destination, Progress& progress);

}  // namespace tidemill::events
