#pragma once

#include <functional>
#include <mutex>
#include <span>
#include <vector>

#include "base/progress.h"
#include "events/apps.h"
#include "events/log.h"

namespace tidemill::events {

// Neighbouring segments, a few megabytes together, without their bodies.
using Stretch = Segment;

// Leaves out segments that are not `wanted`.
std::vector<Stretch> stretches_of(std::span<const Segment> segments,
                                  const std::function<bool(const Segment&)>& wanted);

// A log as it was at one moment, for a pass over all of it. Thread-safe.
class Snapshot {
 public:
  Snapshot(Store& store, const LogName& name);

  int64_t log_id() const { return log_.id(); }
  // Without their bodies.
  const std::vector<Segment>& segments() const { return segments_; }
  // Text that changes whenever the events do.
  std::string version() const;
  Events read(const Stretch& stretch);

  // As in_waves(), with a stretch for each piece.
  void each(std::span<const Stretch> stretches, Progress& progress,
            const std::function<std::function<void()>(Events)>& prepare);

 private:
  Store::Connection database_;
  Transaction transaction_;
  Log log_;
  std::vector<Segment> segments_;
  std::mutex mutex_;
};

// Shows how many events the first `done` stretches have.
void show_progress(Progress& progress, std::span<const Stretch> stretches, size_t done);

}  // namespace tidemill::events
