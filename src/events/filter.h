#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "events/segment.h"

namespace tidemill::events {

struct Filter {
  int64_t start = INT64_MIN;
  // It is left out.
  int64_t until = INT64_MAX;
  // Empty for all.
  std::vector<std::string> names;
  std::optional<std::string> id;
  std::optional<std::string> entity_type;
  std::optional<std::string> entity_id;
  std::optional<std::string> target_type;
  std::optional<std::string> target_id;

  bool may_match(const Segment& segment) const {
    return segment.count > 0 && segment.latest >= start && segment.earliest < until;
  }

  bool matches(const Event& event) const {
    const auto fits = [](const std::optional<std::string>& wanted, std::string_view text) {
      return !wanted || *wanted == text;
    };
    return event.time >= start && event.time < until && fits(entity_id, event.entity_id) &&
           fits(id, event.id) && fits(entity_type, event.entity_type) &&
           fits(target_type, event.target_type) && fits(target_id, event.target_id) &&
           (names.empty() || std::ranges::find(names, event.name) != names.end());
  }
};

}  // namespace tidemill::events
