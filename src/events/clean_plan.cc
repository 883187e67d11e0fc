#include "events/clean_plan.h"

#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "base/random.h"
#include "base/short_text.h"
#include "base/waves.h"
#include "events/entity_state.h"
#include "events/flat_table.h"
#include "events/json_text.h"
#include "events/records.h"

namespace tidemill::events {
namespace {

using Duplicates = EventWindow::Duplicates;
using Dealt = std::vector<std::string>;

constexpr int64_t kEventsInAPart = 64 << 10;
constexpr int64_t kBytesInAPart = 8 << 20;
// With more, what a part gets between two writes to disk would be tiny.
constexpr int64_t kMostParts = 4096;

// A named event. Its content is known by 128 bits of a hash whose seed is secret.
struct Sighting {
  uint64_t content_low;
  uint64_t content_high;
  int64_t time;
  int64_t number;

  uint64_t moment() const { return random_bits(content_low, time) | 1; }
};

template <class Plain>
void put_plain(std::string& bytes, const Plain& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

template <class Plain, class Each>
void each_plain(const Spill& spill, size_t part, Each each) {
  spill.read(part, [&](std::string_view bytes) {
    for (Plain value{}; !bytes.empty(); bytes.remove_prefix(sizeof value)) {
      std::memcpy(&value, bytes.data(), sizeof value);
      each(value);
    }
  });
}

template <class Each>
void each_event(const Spill& spill, size_t part, Each each) {
  spill.read(part, [&](std::string_view bytes) {
    for (RecordReader reader(bytes); !reader.done();) each(reader.event());
  });
}

size_t part_of(uint64_t hash, const Spill& spill) { return (hash >> 32) * spill.size() >> 32; }

size_t parts_for(int64_t amount, int64_t each) { return std::min(amount / each + 1, kMostParts); }

const std::string& entity_of(const Event& event, std::string& key) {
  key.clear();
  put_text(key, event.entity_type);
  return key += event.entity_id;
}

void each_part(const Spill& spill, Progress& progress, const PrepareStep& prepare) {
  in_waves(spill.size(), prepare, [&](size_t done) {
    progress.update(0, static_cast<double>(done) / static_cast<double>(spill.size()), "");
  });
}

// How many of the moments equal an earlier one.
int64_t count_copies(const Spill& moments, Progress& progress) {
  int64_t copies = 0;
  each_part(moments, progress, [&](size_t part) {
    FlatTable<uint64_t> seen;
    int64_t found = 0;
    each_plain<uint64_t>(moments, part, [&](uint64_t moment) {
      found += seen.find_or_add(moment >> 1, moment, std::equal_to()) != nullptr ? 1 : 0;
    });
    return [&copies, found] { copies += found; };
  });
  return copies;
}

}  // namespace

CleanCounts& CleanCounts::operator+=(const CleanCounts& more) {
  before += more.before;
  expired += more.expired;
  exact_copies += more.exact_copies;
  repeats += more.repeats;
  compressed += more.compressed;
  summaries += more.summaries;
  return *this;
}

CleanPlan::CleanPlan(Snapshot& snapshot, const EventWindow& window, int64_t now, int64_t through,
                     Progress& progress)
    : window_(window),
      now_(now),
      cutoff_(window.duration ? now - *window.duration : INT64_MIN),
      through_(through),
      steps_(stretches_of(snapshot.segments(), [](const Segment&) { return true; })),
      removed_(steps_.size()),
      summaries_(steps_.size()) {
  for (const Stretch& step : steps_) step_ends_.push_back(step.range.last);
  int64_t recent_events = 0;
  int64_t history_bytes = 0;
  for (const Segment& segment : snapshot.segments()) {
    counts_.before += segment.count;
    if (segment.latest > cutoff_) recent_events += segment.count - segment.property_events;
    if (segment.count > 0) history_bytes += segment.bytes * segment.property_events / segment.count;
  }
  Spill sightings(parts_for(recent_events, kEventsInAPart));
  Spill histories(parts_for(history_bytes, kBytesInAPart));
  sort_out(snapshot, sightings, histories, progress);
  if (window.duplicates != Duplicates::kKeep) find_duplicates(sightings, progress);
  if (window.compress_properties) summarize(histories, progress);
}

void CleanPlan::sort_out(Snapshot& snapshot, Spill& sightings, Spill& histories,
                         Progress& progress) {
  const bool deduplicate = window_.duplicates != Duplicates::kKeep;
  const std::vector<Stretch> stretches = stretches_of(snapshot.segments(), [&](const Segment& s) {
    if (s.range.last > through_) return s.range.first <= through_;
    if (s.property_events > 0 && window_.compress_properties) return true;
    if (s.latest > cutoff_) return deduplicate || s.earliest <= cutoff_;
    counts_.expired += s.count - s.property_events;
    return false;
  });
  const auto seed = ShortText::read<uint64_t>(random_bytes(8).data());
  snapshot.each(stretches, progress, [&](const Events& events) {
    Dealt named(sightings.size());
    Dealt reserved(histories.size());
    int64_t expired = 0;
    std::string key;
    for (const Event& event : events.list) {
      if (event.number > through_) break;
      if (has_expired(event)) {
        ++expired;
      } else if (event.changes_properties()) {
        // One from the future stays as it is, so that the state until then can still be read.
        if (!window_.compress_properties || event.time > now_) continue;
        entity_of(event, key);
        put_event(reserved[part_of(XXH3_64bits(key.data(), key.size()), histories)], event);
      } else if (deduplicate) {
        key.clear();
        put_event(key, {.time = window_.duplicates == Duplicates::kExact ? event.time : 0,
                        .name = event.name,
                        .entity_type = event.entity_type,
                        .entity_id = event.entity_id,
                        .target_type = event.target_type,
                        .target_id = event.target_id,
                        .pr_id = event.pr_id});
        append_sorted(key, event.properties);
        const XXH128_hash_t hash = XXH3_128bits_withSeed(key.data(), key.size(), seed);
        put_plain(named[part_of(hash.high64, sightings)],
                  Sighting{hash.low64, hash.high64, event.time, event.number});
      }
    }
    sightings.add(named);
    histories.add(reserved);
    return [this, expired] { counts_.expired += expired; };
  });
}

void CleanPlan::find_duplicates(const Spill& sightings, Progress& progress) {
  struct Newest {
    Sighting sighting;
    bool has_duplicates;
  };
  // Of every event that has a duplicate. Two are equal if one event is an exact copy of the other.
  Spill moments(sightings.size());
  int64_t duplicates = 0;
  each_part(sightings, progress, [&](size_t part) {
    FlatTable<Newest> newest;
    Dealt numbers(steps_.size());
    Dealt dealt_moments(moments.size());
    const auto note = [&](const Sighting& sighting) {
      put_plain(dealt_moments[part_of(sighting.moment(), moments)], sighting.moment());
    };
    const auto hand_over = [&] {
      removed_.add(std::exchange(numbers, Dealt(steps_.size())));
      moments.add(std::exchange(dealt_moments, Dealt(moments.size())));
    };
    int64_t found = 0;
    each_plain<Sighting>(sightings, part, [&](Sighting seen) {
      Newest* const rival =
          newest.find_or_add(seen.content_low, {seen}, [](const Newest& a, const Newest& b) {
            return a.sighting.content_low == b.sighting.content_low &&
                   a.sighting.content_high == b.sighting.content_high;
          });
      if (rival == nullptr) return;
      if (!std::exchange(rival->has_duplicates, true)) note(rival->sighting);
      note(seen);
      if (std::pair(seen.time, seen.number) >
          std::pair(rival->sighting.time, rival->sighting.number)) {
        std::swap(seen, rival->sighting);
      }
      put_plain(numbers[step_of(seen.number)], seen.number);
      if (++found % (4 * kEventsInAPart) == 0) hand_over();
    });
    hand_over();
    return [&duplicates, found] { duplicates += found; };
  });
  counts_.exact_copies = count_copies(moments, progress);
  counts_.repeats = duplicates - counts_.exact_copies;
}

void CleanPlan::summarize(const Spill& histories, Progress& progress) {
  each_part(histories, progress, [&](size_t part) {
    std::unordered_map<std::string, EntityState> entities;
    std::string key;
    each_event(histories, part, [&](const Event& event) {
      entities[entity_of(event, key)].apply_and_remember(event);
    });
    Dealt dealt(steps_.size());
    IdMaker ids;
    Events memory;
    std::erase_if(entities, [](const auto& entity) { return entity.second.events_applied() == 1; });
    for (auto entity = entities.begin(); entity != entities.end();) {
      Event summary = entity->second.summary(memory);
      RecordReader name(entity->first);
      summary.entity_type = name.text();
      summary.entity_id = {summary.entity_type.end(), entity->first.data() + entity->first.size()};
      summary.id = ids.next();
      // One that is too large could not be imported again.
      const bool fits = summary.bytes() <= kMaxEventBytes;
      if (fits) put_event(dealt[step_of(summary.number)], summary);
      entity = fits ? std::next(entity) : entities.erase(entity);
    }
    summaries_.add(std::exchange(dealt, Dealt(steps_.size())));
    int64_t compressed = 0;
    each_event(histories, part, [&](const Event& event) {
      if (!entities.contains(entity_of(event, key))) return;
      put_plain(dealt[step_of(event.number)], event.number);
      if (++compressed % (4 * kEventsInAPart) == 0) {
        removed_.add(std::exchange(dealt, Dealt(steps_.size())));
      }
    });
    removed_.add(dealt);
    return [this, compressed, summaries = std::ssize(entities)] {
      counts_.compressed += compressed;
      counts_.summaries += summaries;
    };
  });
}

size_t CleanPlan::step_of(int64_t number) const {
  return std::ranges::lower_bound(step_ends_, number) - step_ends_.begin();
}

bool CleanPlan::may_change(size_t step) const {
  const Stretch& stretch = steps_[step];
  return !removed_.is_empty(step) ||
         (stretch.earliest <= cutoff_ && stretch.count > stretch.property_events);
}

CleanPlan::Changes CleanPlan::changes(size_t step) const {
  Changes changes;
  each_plain<int64_t>(removed_, step, [&](int64_t number) { changes.removed.push_back(number); });
  std::ranges::sort(changes.removed);
  summaries_.read(step, [&](std::string_view bytes) {
    for (RecordReader reader(changes.summaries.keep(bytes)); !reader.done();) {
      changes.summaries.list.push_back(reader.event());
    }
  });
  std::ranges::sort(changes.summaries.list, {}, &Event::number);
  return changes;
}

}  // namespace tidemill::events
