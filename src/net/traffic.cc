#include "net/traffic.h"

#include <fmt/core.h>

#include <algorithm>

namespace tidemill::net {

void Traffic::record(std::string_view route, int status, double seconds) {
  const std::scoped_lock lock(mutex_);
  Counts& counts = routes_[route];
  ++counts.by_status[status];
  ++counts.by_time.at(std::ranges::lower_bound(kBounds, seconds) - kBounds.begin());
  counts.seconds += seconds;
}

void Traffic::add(const Traffic& more) {
  const std::scoped_lock lock(mutex_, more.mutex_);
  for (const auto& [route, added] : more.routes_) {
    Counts& counts = routes_[route];
    for (const auto& [status, count] : added.by_status) counts.by_status[status] += count;
    std::ranges::transform(counts.by_time, added.by_time, counts.by_time.begin(), std::plus());
    counts.seconds += added.seconds;
  }
}

void Traffic::add_metrics(MetricsText& metrics) const {
  constexpr MetricsText::Metric kRequests = {"tidemill_http_requests_total", "counter",
                                             "Requests that were answered."};
  constexpr MetricsText::Metric kTime = {"tidemill_http_request_seconds", "histogram",
                                         "From a request's first byte to its answer."};
  const std::scoped_lock lock(mutex_);
  for (const auto& [route, counts] : routes_) {
    for (const auto& [status, count] : counts.by_status) {
      metrics.add(kRequests, {{"route", route}, {"code", std::to_string(status)}}, count);
    }
    uint64_t total = 0;
    for (size_t i = 0; i < counts.by_time.size(); ++i) {
      const std::string bound = i < kBounds.size() ? fmt::format("{}", kBounds.at(i)) : "+Inf";
      metrics.add(kTime, {{"route", route}, {"le", bound}}, total += counts.by_time.at(i),
                  "_bucket");
    }
    metrics.add(kTime, {{"route", route}}, counts.seconds, "_sum");
    metrics.add(kTime, {{"route", route}}, total, "_count");
  }
}

}  // namespace tidemill::net
