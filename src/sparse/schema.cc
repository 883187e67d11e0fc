#include "sparse/schema.h"

#include <algorithm>
#include <map>
#include <set>

namespace tidemill::sparse {

std::string Feature::name() const {
  std::string text;
  for (const Field& field : fields) {
    text += (text.empty() ? "" : "#") + field.column;
    if (field.alias != field.column) text += "@" + field.alias;
  }
  return text;
}

std::string Feature::space_name() const {
  std::string text;
  for (const Field& field : fields) text += (text.empty() ? "" : "#") + field.alias;
  return text;
}

std::vector<std::string> Schema::columns() const {
  std::vector<std::string> names;
  std::set<std::string> seen;
  for (const Feature& feature : features) {
    for (const Field& field : feature.fields) {
      if (seen.insert(field.column).second) names.push_back(field.column);
    }
  }
  return names;
}

std::vector<uint32_t> Schema::spaces() const {
  std::vector<uint32_t> numbers;
  numbers.reserve(features.size());
  std::map<std::string, uint32_t> by_name;
  for (const Feature& feature : features) {
    numbers.push_back(by_name.try_emplace(feature.space_name(), by_name.size()).first->second);
  }
  return numbers;
}

size_t Schema::space_count() const { return features.empty() ? 0 : std::ranges::max(spaces()) + 1; }

}  // namespace tidemill::sparse
