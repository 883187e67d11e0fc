#include "net/metrics_text.h"

#include <fmt/core.h>

#include <algorithm>

namespace tidemill::net {

void MetricsText::add(const Metric& metric, Labels labels, double value, std::string_view suffix) {
  auto found = std::ranges::find(metrics_, metric.name, [](const auto& m) { return m.first; });
  if (found == metrics_.end()) {
    found = metrics_.emplace(
        found, metric.name,
        fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", metric.name, metric.help, metric.type));
  }
  std::string& text = found->second.append(metric.name).append(suffix);
  for (char before = '{'; const auto& [name, label] : labels) {
    text += fmt::format("{}{}=\"", std::exchange(before, ','), name);
    for (const char c : label) {
      if (c == '\\' || c == '"' || c == '\n') text += '\\';
      text += c == '\n' ? 'n' : c;
    }
    text += '"';
  }
  text += fmt::format("{} {}\n", labels.size() > 0 ? "}" : "", value);
}

std::string MetricsText::text() const {
  std::string all;
  for (const auto& [name, text] : metrics_) all += text;
  return all;
}

}  // namespace tidemill::net
