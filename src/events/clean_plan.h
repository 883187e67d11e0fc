#pragma once

#include <atomic>
#include <vector>

#include "base/spill.h"
#include "events/event_window.h"
#include "events/snapshot.h"

namespace tidemill::events {

struct CleanCounts {
  int64_t before = 0;
  int64_t expired = 0;
  int64_t exact_copies = 0;
  int64_t repeats = 0;
  // So many property events become so many summaries.
  int64_t compressed = 0;
  int64_t summaries = 0;

  CleanCounts& operator+=(const CleanCounts& more);
  int64_t removed() const { return expired + exact_copies + repeats + compressed - summaries; }
};

// What cleaning would do to a snapshot of one log. It sorts events into parts on disk, by content
// or by entity, so that its memory does not grow with the log.
class CleanPlan {
 public:
  struct Changes {
    // Sorted. Events that have expired are not among them.
    std::vector<int64_t> removed;
    // Sorted. Each takes the place of a removed event.
    Events summaries;
  };

  // Events after the number `through` are left as they are.
  CleanPlan(Snapshot& snapshot, const EventWindow& window, int64_t now, int64_t through,
            Progress& progress);

  const CleanCounts& counts() const { return counts_; }
  // They cover the snapshot.
  const std::vector<Stretch>& steps() const { return steps_; }
  bool may_change(size_t step) const;
  // Thread-safe.
  Changes changes(size_t step) const;
  bool has_expired(const Event& event) const {
    return event.time <= cutoff_ && !event.changes_properties() && event.number <= through_;
  }

 private:
  void sort_out(Snapshot& snapshot, Spill& sightings, Spill& histories, Progress& progress);
  void find_duplicates(const Spill& sightings, Progress& progress);
  void summarize(const Spill& histories, Progress& progress);
  size_t step_of(int64_t number) const;

  EventWindow window_;
  int64_t now_;
  int64_t cutoff_;
  int64_t through_;
  std::vector<Stretch> steps_;
  std::vector<int64_t> step_ends_;
  // By step.
  Spill removed_;
  Spill summaries_;
  CleanCounts counts_;
};

}  // namespace tidemill::events
