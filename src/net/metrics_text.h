#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tidemill::net {

// Prometheus's text format. A metric's samples stay together, in whatever order they are added.
class MetricsText {
 public:
  static constexpr std::string_view kContentType = "text/plain; version=0.0.4; charset=utf-8";

  struct Metric {
    std::string_view name;
    // counter, gauge or histogram.
    std::string_view type;
    std::string_view help;
  };
  using Labels = std::initializer_list<std::pair<std::string_view, std::string_view>>;

  // `suffix` is for a histogram's _bucket, _sum and _count.
  void add(const Metric& metric, Labels labels, double value, std::string_view suffix = "");
  std::string text() const;

 private:
  std::vector<std::pair<std::string_view, std::string>> metrics_;
};

}  // namespace tidemill::net
