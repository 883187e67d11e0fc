#pragma once

#include <optional>
#include <string>

#include "base/progress.h"
#include "events/event.h"
#include "events/event_window.h"
#include "events/store.h"

// Both work in short transactions while others write. After each one every entity has its state,
// and every event is in its log or in the archive, so either may be stopped at any moment and run
// again.
namespace tidemill::events {

struct CleanOptions {
  // In place of the clock.
  std::optional<int64_t> now;
  bool dry_run = false;
  // For this clean and those before it. Otherwise they keep their own, and this one has 7 days.
  std::optional<int64_t> keep_archive;
  // How long to wait for another clean.
  int64_t patience = 0;
};

// Cleans every channel of the app, and returns the report.
Json clean(Store& store, const Engine& engine, const CleanOptions& options, Progress& progress);

// Puts back what the latest clean removed.
Json undo(Store& store, const std::string& app, Progress& progress);

}  // namespace tidemill::events
