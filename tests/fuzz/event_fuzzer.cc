#include <nlohmann/json.hpp>

#include "base/times.h"
#include "events/entity_state.h"
#include "events/event_reader.h"
#include "events/event_window.h"
#include "events/json_text.h"
#include "events/records.h"
#include "events/segment.h"
#include "support/fuzzing.h"

namespace tidemill {
namespace {

using namespace events;

void require_round_trip(const Event& event) {
  std::string text;
  append_json(text, event);
  EventReader again(EventReader::From::kFile, 0);
  again.read_one(text);
  Events unpacked;
  unpack(pack(again.events.list, 0), 0, unpacked);
  std::string second;
  append_json(second, unpacked.list.at(0));
  require(second == text);
}

void read_event(const std::string& text) {
  EventReader reader(EventReader::From::kFile, 0);
  reader.read_one(text);
  const Event& event = reader.events.list.at(0);
  std::string sorted;
  append_sorted(sorted, event.properties);
  require(sorted.size() == event.properties.size());
  // The other parser refuses numbers that are too large for it.
  require(nlohmann::json::parse(sorted, nullptr, false).dump() ==
          nlohmann::json::parse(event.properties, nullptr, false).dump());
  require_round_trip(event);
  if (!event.changes_properties()) return;
  EntityState state;
  state.apply_and_remember(event);
  EntityState summarized;
  summarized.apply(state.summary(reader.events));
  require(summarized.exists() == state.exists() && summarized.properties() == state.properties());
}

}  // namespace

void fuzz(const std::string& input) {
  may_refuse([&] { read_event(input); });
  const std::array tails = {input, R"("properties":{"a":)" + input + "}",
                            R"("eventTime":")" + input + "\"", R"("propertyTimes":)" + input};
  for (const std::string& fields : tails) {
    may_refuse(
        [&] { read_event(R"({"event":"$set","entityType":"t","entityId":"1",)" + fields + "}"); });
  }
  may_refuse([&] { EventReader(EventReader::From::kClient, 0).read_array("[" + input + "]", 50); });
  may_refuse([&] { parse_engine(input, "input"); });
  may_refuse([&] { duration_setting("input", input); });
  may_refuse([&] {
    for (RecordReader records(input); !records.done();) records.event();
  });
  may_refuse([&] {
    Events events;
    unpack(input, 1, events);
  });
  if (const std::optional<ZonedTime> read = parse_time(input)) {
    std::string text;
    append_time(text, read->time, read->zone.value_or(0));
    require(parse_time(text).value_or(ZonedTime{INT64_MIN}).time == read->time);
  }
}

}  // namespace tidemill
