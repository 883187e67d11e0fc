#include "events/snapshot.h"

#include <algorithm>

#include "base/checksum.h"
#include "base/waves.h"

namespace tidemill::events {

std::vector<Stretch> stretches_of(std::span<const Segment> segments,
                                  const std::function<bool(const Segment&)>& wanted) {
  constexpr int64_t kStretchBytes = 1 << 20;
  std::vector<Stretch> stretches;
  for (const Segment& segment : segments) {
    if (!wanted(segment)) continue;
    if (stretches.empty() || stretches.back().range.last + 1 != segment.range.first ||
        stretches.back().bytes >= kStretchBytes) {
      stretches.push_back({segment.range});
    }
    Stretch& stretch = stretches.back();
    stretch.range.last = segment.range.last;
    stretch.count += segment.count;
    stretch.property_events += segment.property_events;
    stretch.bytes += segment.bytes;
    stretch.earliest = std::min(stretch.earliest, segment.earliest);
    stretch.latest = std::max(stretch.latest, segment.latest);
  }
  return stretches;
}

Snapshot::Snapshot(Store& store, const LogName& name)
    : database_(store.connect()),
      transaction_(*database_, Database::Access::kRead),
      log_(*database_, events::log_id(*database_, name)),
      segments_(log_.list()) {}

std::string Snapshot::version() const {
  // A store that is made anew counts from the start again, so the head alone is not enough.
  std::vector<std::array<int64_t, 4>> facts;
  facts.reserve(segments_.size());
  for (const Segment& each : segments_) {
    facts.push_back({each.range.last, each.bytes, each.earliest, each.latest});
  }
  Checksum checksum;
  checksum.add(std::as_bytes(std::span(facts)));
  return fmt::format("{} {} {}", log_.id(), log_.head().version, checksum.text());
}

Events Snapshot::read(const Stretch& stretch) {
  std::unique_lock lock(mutex_);
  const std::vector<Segment> segments = log_.read(stretch.range);
  lock.unlock();
  return unpack(segments);
}

void Snapshot::each(std::span<const Stretch> stretches, Progress& progress,
                    const std::function<std::function<void()>(Events)>& prepare) {
  in_waves(
      stretches.size(), [&](size_t piece) { return prepare(read(stretches[piece])); },
      [&](size_t done) { show_progress(progress, stretches, done); });
}

void show_progress(Progress& progress, std::span<const Stretch> stretches, size_t done) {
  uint64_t events = 0;
  for (const Stretch& stretch : stretches.first(done)) events += stretch.count;
  progress.update(events, static_cast<double>(done) / static_cast<double>(stretches.size()), "");
}

}  // namespace tidemill::events
