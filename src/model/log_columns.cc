#include "model/log_columns.h"

#include <algorithm>

namespace tidemill::model {

std::vector<std::string> log_columns_among(const std::vector<std::string>& columns) {
  const auto has = [&](const std::string& name) { return std::ranges::count(columns, name) > 0; };
  std::vector<std::string> found;
  for (const std::string_view column : kLogColumns) {
    std::string name(column);
    while (has(std::string(kLogPrefix) + name)) name.insert(0, kLogPrefix);
    if (has(name)) found.push_back(std::move(name));
  }
  // A join may have dropped some. Other data may well have a time or a score, but not these.
  return has("request_row") || has("served_rank") ? found : std::vector<std::string>();
}

}  // namespace tidemill::model
