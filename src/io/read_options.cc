#include "io/read_options.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace tidemill::io {

void ReadOptions::also_want(std::string column) {
  wanted = [others = std::move(wanted), column = std::move(column)](std::string_view name) {
    return !others || others(name) || equal_ignoring_case(name, column);
  };
}

std::string positional_name(size_t index) { return fmt::format("_c{}", index); }

std::vector<std::string> names_by_position(const ReadOptions& options, size_t width,
                                           std::string_view source) {
  std::vector<std::string> names = options.names;
  for (const std::string& optional : options.optional_names) {
    if (names.size() > width) std::erase(names, optional);
  }
  if (names.size() > width || (names.size() < width && options.names_are_complete)) {
    fail("{} has {} columns and no header, but {} are expected: {}", source, width,
         options.names.size(), list_names(options.names));
  }
  while (names.size() < width) names.push_back(positional_name(names.size()));
  return names;
}

std::vector<std::string> names_for_table(const ReadOptions& options, std::vector<std::string> own,
                                         std::string_view source) {
  check_width(own.size(), source);
  bool positional = !options.header;
  for (size_t i = 0; i < own.size(); ++i) {
    // As Spark, pandas, pyarrow and Polars name the columns of a file without a header.
    const std::string number = std::to_string(i);
    positional &= own[i] == positional_name(i) || own[i] == number || own[i] == "f" + number ||
                  own[i] == "column_" + number || own[i] == fmt::format("column_{}", i + 1);
    own[i] = std::string(trim(own[i]));
  }
  const bool known = std::ranges::any_of(own, [&](const std::string& name) {
    return !name.starts_with("_c") && contains_ignoring_case(options.names, name);
  });
  return positional && !known ? names_by_position(options, own.size(), source) : own;
}

void check_width(size_t width, std::string_view source) {
  if (width > kMaxColumns) fail("{} has {} columns; the limit is {}", source, width, kMaxColumns);
}

char parse_delimiter(std::string_view text) {
  if (text == "tab" || text == "\\t") return '\t';
  if (text == "\\002" || text == "\\x02") return '\002';
  if (text.size() != 1 || text.find_first_of("\"\r\n\001") == 0 || (text[0] & 0x80) != 0 ||
      text[0] == '\0') {
    fail(
        "delimiter {} is not usable: give one ASCII character other than a quote, a line end or "
        "\\001, which separates the values in a cell",
        quote(text));
  }
  return text[0];
}

}  // namespace tidemill::io
