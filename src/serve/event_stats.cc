#include "serve/event_stats.h"

#include <nlohmann/json.hpp>

namespace tidemill::serve {
namespace {

using events::Json;

constexpr int64_t kHour = 3'600'000;
// Past these, clients' names would fill the memory.
constexpr size_t kMostKinds = 1000;
constexpr size_t kLongestKind = 512;

}  // namespace

void EventStats::Period::count(const events::Event& event) {
  const std::tuple kind(event.entity_type, event.target_type, event.name);
  if (const auto known = by_kind.find(kind); known != by_kind.end()) {
    ++known->second;
    return;
  }
  const size_t length = event.entity_type.size() + event.target_type.size() + event.name.size();
  ++by_kind[by_kind.size() < kMostKinds && length <= kLongestKind ? Kind(kind)
                                                                  : Kind("$other", "", "$other")];
}

Json EventStats::Period::report() const {
  Json basic = Json::array();
  for (const auto& [kind, count] : by_kind) {
    const auto& [entity_type, target_type, name] = kind;
    Json key = {{"entityType", entity_type}, {"event", name}};
    if (!target_type.empty()) key["targetEntityType"] = target_type;
    basic.push_back({{"key", key}, {"value", count}});
  }
  Json statuses = Json::array();
  for (const auto& [status, count] : by_status) {
    statuses.push_back({{"key", status}, {"value", count}});
  }
  return {{"startTime", time_text(start)}, {"basic", basic}, {"statusCode", statuses}};
}

EventStats::Periods& EventStats::periods_of(int64_t app) {
  Periods& periods = apps_[app];
  periods.whole.start = started_;
  if (const int64_t hour = time_now() / kHour * kHour; hour != periods.this_hour.start) {
    periods.last_hour = std::exchange(periods.this_hour, {hour});
    if (periods.last_hour.start != hour - kHour) periods.last_hour = {hour - kHour};
  }
  return periods;
}

void EventStats::record(int64_t app, std::span<const events::Event> sent,
                        std::span<const int> statuses) {
  const std::scoped_lock lock(mutex_);
  Periods& periods = periods_of(app);
  for (Period* const period : {&periods.whole, &periods.this_hour}) {
    for (size_t i = 0; i < statuses.size(); ++i) {
      ++period->by_status[statuses[i]];
      if (statuses[i] == 201) period->count(sent[i]);
    }
  }
}

Json EventStats::report(int64_t app) {
  const std::scoped_lock lock(mutex_);
  const Periods& periods = periods_of(app);
  return {{"time", time_text(time_now())},
          {"currentHour", periods.this_hour.report()},
          {"prevHour", periods.last_hour.report()},
          {"longLive", periods.whole.report()}};
}

void EventStats::add_metrics(net::MetricsText& metrics) {
  std::map<int, int64_t> total;
  const std::scoped_lock lock(mutex_);
  for (const auto& [app, periods] : apps_) {
    for (const auto& [status, count] : periods.whole.by_status) total[status] += count;
  }
  for (const auto& [status, count] : total) {
    metrics.add({"tidemill_events_total", "counter", "Events sent with a valid key."},
                {{"status", std::to_string(status)}}, static_cast<double>(count));
  }
}

}  // namespace tidemill::serve
