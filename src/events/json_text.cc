#include "events/json_text.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace tidemill::events {

Members::Members(std::string_view container)
    : rest_(container.size() < 2 ? "" : container.substr(1, container.size() - 2)),
      is_object_(container.starts_with('{')) {}

bool Members::next() {
  if (rest_.empty()) return false;
  if (is_object_) key = take_value();
  value = take_value();
  return true;
}

std::string_view Members::take_value() {
  size_t end = 0;
  for (int depth = 0; end < rest_.size(); ++end) {
    const char c = rest_[end];
    if (c == '"') {
      for (++end; end < rest_.size() && rest_[end] != '"'; ++end) end += rest_[end] == '\\' ? 1 : 0;
    } else if (c == '{' || c == '[') {
      ++depth;
    } else if (c == '}' || c == ']') {
      --depth;
    } else if (depth == 0 && (c == ',' || c == ':')) {
      break;
    }
  }
  return std::exchange(rest_, rest_.substr(std::min(end + 1, rest_.size()))).substr(0, end);
}

std::optional<std::string_view> find_member(std::string_view object, std::string_view key) {
  std::optional<std::string_view> found;
  for (Members members(object); members.next();) {
    if (members.key == key) found = members.value;
  }
  return found;
}

void append_sorted(std::string& text, std::string_view value) {
  if (value.starts_with('"') || value.find(',') == std::string_view::npos) {
    text += value;
    return;
  }
  // Nested containers stack theirs on top.
  thread_local std::vector<std::pair<std::string_view, std::string_view>> open;
  const size_t first = open.size();
  for (Members members(value); members.next();) open.emplace_back(members.key, members.value);
  std::sort(open.begin() + first, open.end(), [](const auto& a, const auto& b) {
    return std::pair(a.first, a.second.data()) < std::pair(b.first, b.second.data());
  });
  text += value.front();
  for (size_t i = first; i < open.size(); ++i) {
    if (i > first) text += ',';
    if (!open[i].first.empty()) text.append(open[i].first) += ':';
    append_sorted(text, open[i].second);
  }
  text += value.back();
  open.resize(first);
}

void append_member(std::string& text, std::string_view key, std::string_view value) {
  if (!text.ends_with('{')) text += ',';
  text.append(key).append(":").append(value);
}

}  // namespace tidemill::events
