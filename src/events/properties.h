#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "events/apps.h"

namespace tidemill::events {

struct Entity {
  std::string id;
  // A compact JSON object.
  std::string properties;
  // The time of its last property event.
  int64_t updated = 0;
};

// The entities of a type that exist, in the order of their ids: after all their events, or after
// those up to and including the time `at`. Fails if cleaning has compressed that time away.
std::vector<Entity> read_entities(Store& store, const LogName& name, const std::string& type,
                                  std::optional<int64_t> at, Progress& progress);

}  // namespace tidemill::events
