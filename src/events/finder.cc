#include "events/finder.h"

#include <algorithm>

#include "base/units.h"
#include "events/event_reader.h"

namespace tidemill::events {

std::shared_ptr<const Finder::Catalog> Finder::cached(int64_t log) {
  const std::scoped_lock lock(mutex_);
  const auto found = catalogs_.find(log);
  return found != catalogs_.end() ? found->second : std::make_shared<Catalog>();
}

std::shared_ptr<const Finder::Catalog> Finder::updated(std::shared_ptr<const Catalog> old,
                                                       const Log& log) {
  const int64_t version = log.head().version;
  if (version == old->version) return old;
  // The database has been put back to a backup.
  if (version < old->version) old = std::make_shared<Catalog>();
  auto catalog = std::make_shared<Catalog>(Catalog{version});
  auto kept = old->segments.begin();
  for (Segment& fresh : log.written_after(old->version)) {
    for (; kept != old->segments.end() && (*kept)->range.first <= fresh.range.last; ++kept) {
      if ((*kept)->range.last < fresh.range.first) catalog->segments.push_back(*kept);
    }
    catalog->segments.push_back(std::make_shared<Segment>(std::move(fresh)));
  }
  catalog->segments.insert(catalog->segments.end(), kept, old->segments.end());
  const std::scoped_lock lock(mutex_);
  return catalogs_[log.id()] = catalog;
}

std::vector<Found> Finder::find(Database& database, int64_t log_id, const Filter& filter,
                                size_t limit, bool reversed) {
  // Taken first, so that it is no newer than what the transaction sees.
  std::shared_ptr<const Catalog> catalog = cached(log_id);
  const Transaction transaction(database, Database::Access::kRead);
  const Log log(database, log_id);
  catalog = updated(catalog, log);

  const uint32_t id = fingerprint(filter.id.value_or(""));
  const uint32_t entity = fingerprint(filter.entity_id.value_or(""));
  // With these signs, the events that are wanted are the least.
  const auto place = [sign = reversed ? -1 : 1](int64_t time, int64_t number) {
    return std::pair(sign * time, sign * number);
  };
  const auto place_of = [&](const Found& found) { return place(found.time, found.number); };
  const auto least_in = [&](const Segment* segment) {
    return reversed ? place(segment->latest, segment->range.last)
                    : place(segment->earliest, segment->range.first);
  };
  std::vector<const Segment*> candidates;
  for (const auto& segment : catalog->segments) {
    if (filter.may_match(*segment) && (!filter.id || has_fingerprint(segment->ids, id)) &&
        (!filter.entity_id || has_fingerprint(segment->entities, entity))) {
      candidates.push_back(segment.get());
    }
  }
  std::ranges::sort(candidates, {}, least_in);

  std::vector<Found> heap;
  size_t bytes = 0;
  const auto is_too_late = [&](std::pair<int64_t, int64_t> at) {
    return heap.size() == limit && (limit == 0 || at > place_of(heap.front()));
  };
  for (const Segment* const segment : candidates) {
    if (is_too_late(least_in(segment))) break;
    Events events = unpack(log.read(segment->range));
    if (reversed) std::ranges::reverse(events.list);
    for (const Event& event : events.list) {
      if (!filter.matches(event) || is_too_late(place(event.time, event.number))) continue;
      if (heap.size() == limit) {
        std::ranges::pop_heap(heap, {}, place_of);
        bytes -= heap.back().json.size();
        heap.pop_back();
      }
      heap.push_back({event.time, event.number, std::string(event.name)});
      append_json(heap.back().json, event);
      bytes += heap.back().json.size();
      std::ranges::push_heap(heap, {}, place_of);
    }
    if (bytes > kMaxFoundBytes) {
      throw Refusal(
          fmt::format("the events are over the limit of {}; ask for fewer, or export them",
                      format_size(kMaxFoundBytes)));
    }
  }
  std::ranges::sort_heap(heap, {}, place_of);
  return heap;
}

}  // namespace tidemill::events
