#include "events/segment.h"

#include <arrow/util/compression.h>
#include <hwy/contrib/sort/vqsort.h>
#include <xxhash.h>

#include <algorithm>
#include <cstring>

#include "base/arrow_status.h"
#include "base/short_text.h"
#include "events/entity_state.h"
#include "events/records.h"

namespace tidemill::events {
namespace {

constexpr size_t kSegmentEvents = 1536;
constexpr size_t kSegmentBytes = 512 << 10;
// Far more than a cleaner's step, which is the largest body.
constexpr int64_t kMaxBodyBytes = 64 << 20;

arrow::util::Codec& zstd() {
  thread_local const auto kCodec =
      unwrap(arrow::util::Codec::Create(arrow::Compression::ZSTD, 1), "zstd");
  return *kCodec;
}

uint8_t* as_bytes(char* text) { return reinterpret_cast<uint8_t*>(text); }
const uint8_t* as_bytes(const char* text) { return reinterpret_cast<const uint8_t*>(text); }

std::string fingerprints_of(std::span<const Event> events, std::string_view Event::* member) {
  thread_local const hwy::Sorter kSort;
  std::vector<uint32_t> all;
  all.reserve(events.size());
  for (const Event& event : events) {
    all.push_back(fingerprint(event.*member));
    if (member != &Event::id || event.property_times.empty()) continue;
    for (const std::string& id : remembered_ids(event)) all.push_back(fingerprint(id));
  }
  kSort(all.data(), all.size(), hwy::SortAscending());
  const size_t distinct = std::unique(all.begin(), all.end()) - all.begin();
  return {reinterpret_cast<const char*>(all.data()), distinct * sizeof(uint32_t)};
}

Segment make_segment(std::span<const Event> events, Range range) {
  Segment segment{.range = range, .count = std::ssize(events), .body = pack(events, range.first)};
  segment.bytes = RecordReader(segment.body).number();
  if (events.empty()) return segment;
  for (const Event& event : events) {
    segment.property_events += event.changes_properties() ? 1 : 0;
    segment.earliest = std::min(segment.earliest, event.time);
    segment.latest = std::max(segment.latest, event.time);
  }
  segment.entities = fingerprints_of(events, &Event::entity_id);
  segment.ids = fingerprints_of(events, &Event::id);
  return segment;
}

}  // namespace

std::vector<Segment> make_segments(std::span<const Event> events, Range range) {
  std::vector<Segment> segments;
  do {
    const size_t pieces = events.size() / (kSegmentEvents + 1) + 1;
    const size_t even = (events.size() + pieces - 1) / pieces;
    size_t count = 0;
    for (size_t bytes = 0; count < even && bytes < kSegmentBytes;) bytes += events[count++].bytes();
    const int64_t last = count == events.size() ? range.last : events[count].number - 1;
    segments.push_back(make_segment(events.first(count), {range.first, last}));
    range.first = last + 1;
    events = events.subspan(count);
  } while (!events.empty());
  return segments;
}

std::string pack(std::span<const Event> events, int64_t first) {
  thread_local std::string records;
  thread_local std::string compressed;
  records.clear();
  const Event start{.number = first};
  const Event* before = &start;
  for (const Event& event : events) put_event(records, event, *std::exchange(before, &event));
  const int64_t size = std::ssize(records);
  compressed.resize(std::max(std::ssize(compressed), zstd().MaxCompressedLen(size, nullptr)));
  const int64_t used = unwrap(zstd().Compress(size, as_bytes(records.data()),
                                              std::ssize(compressed), as_bytes(compressed.data())),
                              "zstd");
  std::string body;
  put_number(body, size);
  put_number(body, static_cast<int64_t>(XXH3_64bits(records.data(), records.size())));
  put_text(body, {compressed.data(), static_cast<size_t>(used)});
  return body;
}

void unpack(std::string_view body, int64_t first, Events& into) {
  RecordReader head(body);
  const int64_t size = head.number();
  const auto checksum = static_cast<uint64_t>(head.number());
  const std::string_view compressed = head.text();
  char* const records = size >= 0 && size <= kMaxBodyBytes ? into.allocate(size + 1) : nullptr;
  if (records == nullptr ||
      zstd().Decompress(std::ssize(compressed), as_bytes(compressed.data()), size,
                        as_bytes(records))
              .ValueOr(-1) != size ||
      XXH3_64bits(records, size) != checksum) {
    fail("the stored events from number {} on are damaged", first);
  }
  Event event{.number = first};
  for (RecordReader reader({records, static_cast<size_t>(size)}); !reader.done();) {
    into.list.push_back(event = reader.event(event));
  }
}

Events unpack(std::span<const Segment> segments) {
  Events events;
  int64_t count = 0;
  for (const Segment& segment : segments) count += segment.count;
  events.list.reserve(count);
  for (const Segment& segment : segments) unpack(segment.body, segment.range.first, events);
  return events;
}

uint32_t fingerprint(std::string_view id) { return XXH3_64bits(id.data(), id.size()) >> 32; }

uint32_t fingerprint_at(std::string_view fingerprints, size_t place) {
  return ShortText::read<uint32_t>(fingerprints.data() + place * sizeof(uint32_t));
}

bool has_fingerprint(std::string_view fingerprints, uint32_t wanted) {
  const size_t count = fingerprints.size() / sizeof(uint32_t);
  if (count == 0) return false;
  // They are spread evenly, so this guess is a cache line or two away.
  size_t place = wanted * count >> 32;
  while (place > 0 && fingerprint_at(fingerprints, place) > wanted) --place;
  while (place + 1 < count && fingerprint_at(fingerprints, place) < wanted) ++place;
  return fingerprint_at(fingerprints, place) == wanted;
}

}  // namespace tidemill::events
