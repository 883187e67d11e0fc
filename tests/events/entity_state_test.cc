#include "events/entity_state.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/testing.h"

namespace tidemill::events {
namespace {

// In the order of arrival, with many ties.
std::vector<Event> any_history(Events& memory) {
  std::vector<Event> history(*rc::gen::resize(100, rc::gen::inRange(1, 12)));
  for (int64_t number = 0; Event& event : history) {
    event.number = ++number;
    event.time = *rc::gen::resize(100, rc::gen::inRange(0, 5));
    event.name = *rc::gen::element(kSet, kSet, kUnset, kDelete);
    nlohmann::json keys = nlohmann::json::object();
    for (const char* key : {"a", "b", "c\"{,"}) {
      if (*rc::gen::arbitrary<bool>()) keys[key] = number % 4 == 0 ? Json() : Json(number);
    }
    if (event.name == kUnset) keys["b"] = nullptr;
    if (!keys.empty()) event.properties = memory.keep(keys.dump());
  }
  return history;
}

std::string replayed(std::vector<Event> history) {
  std::ranges::stable_sort(history, {}, &Event::time);
  nlohmann::json state;
  for (const Event& event : history) {
    const auto keys = nlohmann::json::parse(event.properties.empty() ? "{}" : event.properties);
    if (event.name == kDelete) state = nullptr;
    if (event.name == kSet) state.update(keys);
    if (event.name != kUnset || state.is_null()) continue;
    for (const auto& item : keys.items()) state.erase(item.key());
  }
  return state.dump();
}

EntityState folded(const std::vector<Event>& events) {
  EntityState state;
  for (const Event& event : events) state.apply(event);
  return state;
}

std::string text_of(EntityState state) { return state.exists() ? state.properties() : "null"; }

RC_GTEST_PROP(EntityState, EqualsAReplayInWhateverOrderItIsApplied, ()) {
  Events memory;
  std::vector<Event> history = any_history(memory);
  const std::string expected = replayed(history);
  RC_ASSERT(text_of(folded(history)) == expected);
  std::ranges::reverse(history);
  RC_ASSERT(text_of(folded(history)) == expected);
}

RC_GTEST_PROP(EntityState, SurvivesSummariesThatKeepAnyOfTheirEvents, ()) {
  Events memory;
  const std::vector<Event> history = any_history(memory);
  std::vector<Event> log;
  for (const Event& event : history) {
    log.push_back(event);
    if (*rc::gen::arbitrary<bool>()) {
      const Event summary = folded(log).summary(memory);
      log.pop_back();
      std::erase_if(log, [](const Event&) { return *rc::gen::element(true, true, false); });
      log.push_back(summary);
    }
    RC_ASSERT(text_of(folded(log)) == replayed({history.begin(), history.begin() + event.number}));
  }
}

}  // namespace
}  // namespace tidemill::events
