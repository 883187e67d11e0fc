#include "events/properties.h"

#include <algorithm>
#include <unordered_map>

#include "base/spill.h"
#include "base/text.h"
#include "base/times.h"
#include "base/waves.h"
#include "events/entity_state.h"
#include "events/records.h"
#include "events/snapshot.h"

namespace tidemill::events {

std::vector<Entity> read_entities(Store& store, const LogName& name, const std::string& type,
                                  std::optional<int64_t> at, Progress& progress) {
  Snapshot snapshot(store, name);
  const std::vector<Stretch> stretches = stretches_of(
      snapshot.segments(), [](const Segment& segment) { return segment.property_events > 0; });
  size_t count = 0;
  for (const Stretch& stretch : stretches) count += stretch.property_events;
  // By entity, so that each part's states stay in a core's cache.
  Spill histories(std::min<size_t>(count / 16384 + 1, 1024), 256 << 20);
  const int64_t through = at.value_or(INT64_MAX);
  int64_t whole_from = INT64_MIN;
  progress.start("Reading");
  snapshot.each(stretches, progress, [&](const Events& events) {
    std::vector<std::string> dealt(histories.size());
    int64_t last_summary = INT64_MIN;
    for (const Event& event : events.list) {
      if (!event.changes_properties() || event.entity_type != type) continue;
      if (!event.property_times.empty()) last_summary = std::max(last_summary, event.time);
      if (event.time > through) continue;
      put_event(dealt[fingerprint(event.entity_id) % dealt.size()], event);
    }
    histories.add(dealt);
    return [&whole_from, last_summary] { whole_from = std::max(whole_from, last_summary); };
  });
  if (whole_from > through) {
    throw Refusal(fmt::format(
        "cleaning has compressed the history of {}: it is whole only from {}, so the state at {} "
        "is not known",
        quote(type), time_text(whole_from), time_text(through)));
  }

  std::vector<Entity> entities;
  in_waves(histories.size(), [&](size_t part) {
    std::unordered_map<std::string, EntityState> states;
    histories.read(part, [&](std::string_view records) {
      for (RecordReader reader(records); !reader.done();) {
        const Event event = reader.event();
        states[std::string(event.entity_id)].apply(event);
      }
    });
    std::vector<Entity> found;
    for (auto& [id, state] : states) {
      if (state.exists()) found.push_back({id, state.properties(), state.last_time()});
    }
    return [&entities, found = std::move(found)]() mutable {
      std::ranges::move(found, std::back_inserter(entities));
    };
  });
  std::ranges::sort(entities, {}, &Entity::id);
  progress.clear();
  return entities;
}

}  // namespace tidemill::events
