#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "sparse/schema.h"

namespace tidemill::sparse {
namespace {

// Calls `parse` for each line that is not blank or a comment, and says where it failed.
template <class Parse>
void for_each_line(std::string_view text, std::string_view source, Parse parse) {
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (!is_utf8(text) || text.find('\0') != std::string_view::npos) {
    fail("{} is not UTF-8 text; save it as UTF-8", source);
  }
  size_t number = 0;
  size_t parsed = 0;
  const char line_end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  for (const std::string_view raw : split(text, line_end)) {
    ++number;
    const std::string_view line = trim(raw);
    if (line.empty() || line.starts_with('#')) continue;
    try {
      parse(line);
    } catch (const Error& error) {
      fail("{}, line {}: {}", source, number, error.what());
    }
    ++parsed;
  }
  if (parsed == 0) fail("{} names no columns", source);
}

Field parse_field(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, '@');
  Field field{std::string(trim(parts.front())), std::string(trim(parts.back()))};
  if (parts.size() > 2 || field.column.empty() || field.alias.empty()) {
    fail("{} is not a column or column@alias", quote(text));
  }
  return field;
}

}  // namespace

std::vector<Feature> parse_combine_schema(std::string_view text, std::string_view source) {
  std::vector<Feature> features;
  for_each_line(text, source, [&](std::string_view line) {
    if (features.size() == kMaxFeatures) fail("the limit is {} features", kMaxFeatures);
    const std::vector<std::string_view> parts = split(line, '#');
    if (parts.size() > kMaxCrossColumns) fail("a cross takes at most {} columns", kMaxCrossColumns);
    Feature& feature = features.emplace_back();
    for (const std::string_view part : parts) feature.fields.push_back(parse_field(part));
  });
  return features;
}

std::vector<std::string> parse_column_names(std::string_view text, std::string_view source) {
  constexpr double kLastPosition = 2 * kMaxFeatures;
  std::vector<std::string> names;
  std::set<std::string> seen;
  size_t next = 0;
  for_each_line(text, source, [&](std::string_view line) {
    const size_t space = line.find_first_of(" \t");
    auto position = static_cast<double>(next);
    if (space != std::string_view::npos && all_digits(line.substr(0, space))) {
      position = parse_number(line.substr(0, space)).value_or(kLastPosition);
      line.remove_prefix(space);
    }
    if (position >= kLastPosition) fail("the limit is {} columns", kLastPosition);
    next = static_cast<size_t>(position);
    names.resize(std::max(names.size(), next + 1));
    if (!names[next].empty()) fail("column {} is already named {}", next, quote(names[next]));
    names[next] = parse_field(line).alias;
    if (!seen.insert(names[next]).second) fail("{} names two columns", quote(names[next]));
    ++next;
  });
  return names;
}

}  // namespace tidemill::sparse
