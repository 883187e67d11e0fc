#pragma once

#include <functional>
#include <span>
#include <vector>

#include "events/database.h"
#include "events/segment.h"

namespace tidemill::events {

// The segments of one app's channel. Their ranges cover every number that it has given out, without
// gap or overlap, so whatever is removed leaves a newer segment in its place. A cache therefore
// needs only the segments past the version that it has seen.
//
// What changes it must be in a transaction that writes.
class Log {
 public:
  struct Head {
    int64_t last_number = 0;
    int64_t version = 0;
  };

  Log(Database& database, int64_t id) : database_(database), id_(id) {}

  int64_t id() const { return id_; }
  Head head() const;

  // These give segments in the order of their numbers. A listed one has no body or fingerprints.
  std::vector<Segment> list(Range overlapping = {1, INT64_MAX}) const;
  std::vector<Segment> read(Range overlapping) const;
  // With fingerprints, and no body.
  std::vector<Segment> written_after(int64_t version) const;

  // Numbers the events, and joins small segments at the end.
  void append(std::vector<Event>& events);
  // Moves a segment from any range to the end.
  void append(Segment& segment);
  // Together they must cover the range of some neighbouring segments.
  void replace(std::span<const Segment> segments);

 private:
  std::vector<Segment> select(std::string_view blobs, std::string_view condition,
                              std::initializer_list<Value> values) const;
  std::vector<Segment> select(std::string_view blobs, Range overlapping) const;

  Database& database_;
  int64_t id_;
};

// That of neighbouring segments together.
inline Range range_of(std::span<const Segment> segments) {
  return {segments.front().range.first, segments.back().range.last};
}

}  // namespace tidemill::events
