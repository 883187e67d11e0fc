#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "events/event.h"

namespace tidemill::events {

// Of events' numbers, with both ends.
struct Range {
  int64_t first = 1;
  int64_t last = 0;

  bool has(int64_t number) const { return first <= number && number <= last; }
  bool operator==(const Range&) const = default;
};

// All the events whose numbers are in a range, as one row of the database.
struct Segment {
  Range range;
  // That of its log when it was written.
  int64_t version = 0;
  int64_t count = 0;
  int64_t property_events = 0;
  // Before compression.
  int64_t bytes = 0;
  int64_t earliest = INT64_MAX;
  int64_t latest = INT64_MIN;
  // The sorted fingerprints of its entity ids, and of the event ids that it has or remembers.
  std::string entities;
  std::string ids;
  // Numbers in it count from `range.first`, so a segment may be moved.
  std::string body;
};

// Segments that cover `range`: one at least, and none much larger than a lookup should read.
// `events` are in the order of their numbers.
std::vector<Segment> make_segments(std::span<const Event> events, Range range);

std::string pack(std::span<const Event> events, int64_t first);
void unpack(std::string_view body, int64_t first, Events& into);
Events unpack(std::span<const Segment> segments);

uint32_t fingerprint(std::string_view id);
uint32_t fingerprint_at(std::string_view fingerprints, size_t place);
bool has_fingerprint(std::string_view fingerprints, uint32_t wanted);

}  // namespace tidemill::events
