#include "events/entity_state.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/times.h"
#include "events/json_text.h"
#include "io/json_format.h"

namespace tidemill::events {
namespace {

// The members of propertyTimes.
constexpr std::string_view kSetAt = R"("set")";
constexpr std::string_view kDeletedAt = R"("deleted")";
constexpr std::string_view kKeys = R"("keys")";
constexpr std::string_view kRemoved = R"("removed")";
constexpr std::string_view kIds = R"("ids")";

int64_t read_time(std::string_view value, const Event& event) {
  const auto read = value.size() > 2 ? parse_time(value.substr(1, value.size() - 2)) : std::nullopt;
  if (!read || read->time > event.time) {
    fail("propertyTimes has {}, which is not a time up to the event's own", printable(value));
  }
  return read->time;
}

Members times_under(std::string_view member, const Event& event) {
  const std::string_view object = find_member(event.property_times, member).value_or("{}");
  if (!object.starts_with('{')) fail("in propertyTimes, {} must be an object", member);
  return Members(object);
}

void append_stamp(std::string& object, std::string_view key, int64_t time) {
  append_member(object, key, "\"");
  append_time(object, time);
  object += '"';
}

}  // namespace

void EntityState::apply(const Event& event) {
  const Stamp own{event.time, event.number};
  const auto stamp_of = [&](std::string_view member) {
    const std::optional<std::string_view> given = find_member(event.property_times, member);
    return given ? Stamp{read_time(*given, event), event.number} : own;
  };
  if (event.name == kSet) set_ = std::max(set_, stamp_of(kSetAt));
  if (event.name == kDelete || find_member(event.property_times, kDeletedAt)) {
    deleted_ = std::max(deleted_, stamp_of(kDeletedAt));
  }
  std::map<std::string_view, int64_t> times;
  for (Members keys = times_under(kKeys, event); keys.next();) {
    times[keys.key] = read_time(keys.value, event);
  }
  for (Members keys(event.name == kDelete ? "" : event.properties); keys.next();) {
    const auto given = times.find(keys.key);
    keys_.push_back({std::string(keys.key), std::string(event.name == kSet ? keys.value : ""),
                     given == times.end() ? own : Stamp{given->second, event.number}});
  }
  for (Members keys = times_under(kRemoved, event); keys.next();) {
    keys_.push_back({std::string(keys.key), "", {read_time(keys.value, event), event.number}});
  }
  if (keys_.size() > 2 * settled_ + 16) settle();

  if (own > last_) last_zone_ = event.zone;
  last_ = std::max(last_, own);
  last_number_ = std::max(last_number_, event.number);
  created_ = std::max(created_, event.created);
  ++applied_;
}

void EntityState::apply_and_remember(const Event& event) {
  apply(event);
  io::append_quoted(ids_.emplace_back("", event.time).first, event.id);
  for (Members ids = times_under(kIds, event); ids.next();) {
    ids_.emplace_back(ids.key, read_time(ids.value, event));
  }
  if (ids_.size() > 2 * settled_ids_ + settled_ + 16) settle_ids();
}

void EntityState::settle_ids() {
  settle();
  std::vector<int64_t> times = {set_.time, deleted_.time};
  for (const Key& key : keys_) times.push_back(key.stamp.time);
  std::ranges::sort(times);
  std::erase_if(ids_,
                [&](const auto& id) { return !std::ranges::binary_search(times, id.second); });
  std::ranges::sort(ids_);
  ids_.erase(std::unique(ids_.begin(), ids_.end()), ids_.end());
  settled_ids_ = ids_.size();
}

void EntityState::settle() {
  // A stamp can equal that of the deletion only within a summary, where the deletion came first.
  std::erase_if(keys_, [&](const Key& key) { return key.stamp < deleted_; });
  // Of a key that one event gives twice, the second counts.
  std::ranges::reverse(keys_);
  std::ranges::stable_sort(keys_, [](const Key& a, const Key& b) {
    return std::tie(a.name, b.stamp) < std::tie(b.name, a.stamp);
  });
  const auto same = [](const Key& a, const Key& b) { return a.name == b.name; };
  keys_.erase(std::unique(keys_.begin(), keys_.end(), same), keys_.end());
  settled_ = keys_.size();
}

std::string EntityState::properties() {
  settle();
  std::string object = "{";
  for (const Key& key : keys_) {
    if (!key.value.empty()) append_member(object, key.name, key.value);
  }
  return object + "}";
}

Event EntityState::summary(Events& memory) {
  settle_ids();
  const bool was_deleted = deleted_ != Stamp();
  Event event{.number = last_number_, .time = last_.time, .created = created_, .zone = last_zone_};
  event.name = exists() ? kSet : was_deleted ? kDelete : kUnset;
  std::string values = "{";
  std::string keys = "{";
  std::string removed = "{";
  for (const Key& key : keys_) {
    if (key.value.empty() && event.name != kUnset) {
      append_stamp(removed, key.name, key.stamp.time);
      continue;
    }
    append_member(values, key.name, key.value.empty() ? "null" : key.value);
    if (key.stamp.time != event.time) append_stamp(keys, key.name, key.stamp.time);
  }
  std::string times = "{";
  if (exists() && set_.time != event.time) append_stamp(times, kSetAt, set_.time);
  if (was_deleted) append_stamp(times, kDeletedAt, deleted_.time);
  if (keys != "{") append_member(times, kKeys, keys + "}");
  if (removed != "{") append_member(times, kRemoved, removed + "}");
  std::string ids = "{";
  for (const auto& [id, time] : ids_) append_stamp(ids, id, time);
  if (ids != "{") append_member(times, kIds, ids + "}");
  if (values != "{") event.properties = memory.keep(values + "}");
  event.property_times = memory.keep(times + "}");
  return event;
}

std::vector<std::string> remembered_ids(const Event& event) {
  std::vector<std::string> found;
  for (Members ids = times_under(kIds, event); ids.next();) {
    const bool plain = ids.key.find('\\') == std::string_view::npos;
    found.push_back(plain ? std::string(ids.key.substr(1, ids.key.size() - 2))
                          : Json::parse(ids.key).get<std::string>());
  }
  return found;
}

}  // namespace tidemill::events
