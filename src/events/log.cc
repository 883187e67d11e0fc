#include "events/log.h"

#include <algorithm>

namespace tidemill::events {
namespace {

// Requests that come one at a time each write a segment. So many small ones are then made one.
constexpr size_t kSmallSegmentsInARow = 16;
constexpr int64_t kSmallSegmentEvents = 256;
constexpr int64_t kSmallSegmentBytes = 64 << 10;

bool is_small(const Segment& segment) {
  return segment.count < kSmallSegmentEvents && segment.bytes < kSmallSegmentBytes;
}

[[noreturn]] void fail_deleted() { throw Refusal("the app or its channel has been deleted"); }

}  // namespace

Log::Head Log::head() const {
  std::optional<Head> head;
  database_.run("SELECT last_number, version FROM tidemill_logs WHERE id = $1", {id_},
                [&](const Row& row) { head = {row.number(0), row.number(1)}; });
  if (!head) fail_deleted();
  return *head;
}

std::vector<Segment> Log::select(std::string_view blobs, std::string_view condition,
                                 std::initializer_list<Value> values) const {
  std::vector<Segment> segments;
  database_.run(
      fmt::format("SELECT first_number, last_number, version, events, property_events, bytes,"
                  " earliest, latest, {} FROM tidemill_segments WHERE log = $1 {}",
                  blobs, condition),
      values, [&](const Row& row) {
        segments.push_back({{row.number(0), row.number(1)},
                            row.number(2),
                            row.number(3),
                            row.number(4),
                            row.number(5),
                            row.number(6),
                            row.number(7),
                            std::string(row.text(8)),
                            std::string(row.text(9)),
                            std::string(row.text(10))});
      });
  std::ranges::sort(segments, {}, [](const Segment& segment) { return segment.range.first; });
  return segments;
}

std::vector<Segment> Log::select(std::string_view blobs, Range overlapping) const {
  return select(blobs,
                "AND last_number >= $2 AND last_number <= COALESCE((SELECT MIN(last_number)"
                " FROM tidemill_segments WHERE log = $1 AND last_number >= $3), $3)",
                {id_, overlapping.first, overlapping.last});
}

std::vector<Segment> Log::list(Range overlapping) const {
  return select("'', '', ''", overlapping);
}

std::vector<Segment> Log::read(Range overlapping) const {
  return select("'', '', body", overlapping);
}

std::vector<Segment> Log::written_after(int64_t version) const {
  return select("entities, ids, ''", "AND version > $2", {id_, version});
}

void Log::append(std::vector<Event>& events) {
  if (events.empty()) return;
  const std::vector<Segment> tail = select(
      "'', '', ''", fmt::format("ORDER BY last_number DESC LIMIT {}", kSmallSegmentsInARow), {id_});
  Range range{1, tail.empty() ? 0 : tail.back().range.last};
  range.first += range.last;
  for (Event& event : events) event.number = ++range.last;
  if (tail.size() < kSmallSegmentsInARow || !std::ranges::all_of(tail, is_small)) {
    replace(make_segments(events, range));
    return;
  }
  Events joined = unpack(read(range_of(tail)));
  joined.list.insert(joined.list.end(), events.begin(), events.end());
  replace(make_segments(joined.list, {tail.front().range.first, range.last}));
}

void Log::append(Segment& segment) {
  const int64_t first = head().last_number + 1;
  segment.range = {first, first + segment.range.last - segment.range.first};
  replace({&segment, 1});
}

void Log::replace(std::span<const Segment> segments) {
  const Range range = range_of(segments);
  const std::optional<int64_t> version = database_.number(
      "UPDATE tidemill_logs SET version = version + 1,"
      " last_number = CASE WHEN last_number > $2 THEN last_number ELSE $2 END"
      " WHERE id = $1 RETURNING version",
      {id_, range.last});
  if (!version) fail_deleted();
  database_.run("DELETE FROM tidemill_segments WHERE log = $1 AND last_number BETWEEN $2 AND $3",
                {id_, range.first, range.last});
  for (const Segment& s : segments) {
    database_.run(
        "INSERT INTO tidemill_segments VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
        {id_, s.range.first, s.range.last, *version, s.count, s.property_events, s.bytes,
         s.earliest, s.latest, Bytes{s.entities}, Bytes{s.ids}, Bytes{s.body}});
  }
}

}  // namespace tidemill::events
