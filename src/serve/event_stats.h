#pragma once

#include <map>
#include <mutex>
#include <span>
#include <string>
#include <tuple>

#include "base/times.h"
#include "events/event.h"
#include "net/metrics_text.h"

namespace tidemill::serve {

// What each app has sent since the server started. Thread-safe.
class EventStats {
 public:
  // `statuses` has one for each event, or else only that of a request which could not be read.
  void record(int64_t app, std::span<const events::Event> sent, std::span<const int> statuses);
  // As PredictionIO's /stats.json.
  events::Json report(int64_t app);
  void add_metrics(net::MetricsText& metrics);

 private:
  // Entity type, target's type and event.
  using Kind = std::tuple<std::string, std::string, std::string>;
  struct Period {
    int64_t start = 0;
    std::map<Kind, int64_t, std::less<>> by_kind;
    std::map<int, int64_t> by_status;

    void count(const events::Event& event);
    events::Json report() const;
  };
  struct Periods {
    Period whole;
    Period this_hour;
    Period last_hour;
  };

  Periods& periods_of(int64_t app);

  const int64_t started_ = time_now();
  std::mutex mutex_;
  std::map<int64_t, Periods> apps_;
};

}  // namespace tidemill::serve
