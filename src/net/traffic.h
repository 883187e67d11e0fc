#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string_view>

#include "net/metrics_text.h"

namespace tidemill::net {

// Counts requests by route and status, and how long they took. Thread-safe.
class Traffic {
 public:
  // `route` must outlive this.
  void record(std::string_view route, int status, double seconds);
  void add(const Traffic& more);
  void add_metrics(MetricsText& metrics) const;

 private:
  static constexpr std::array kBounds = {0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01,
                                         0.025,  0.05,    0.1,    0.25,  1.0,    10.0};

  struct Counts {
    std::map<int, uint64_t> by_status;
    std::array<uint64_t, kBounds.size() + 1> by_time{};
    double seconds = 0;
  };

  mutable std::mutex mutex_;
  std::map<std::string_view, Counts> routes_;
};

}  // namespace tidemill::net
