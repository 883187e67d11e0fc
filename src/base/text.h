#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tidemill {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

inline std::string_view trim(std::string_view text) {
  const auto is_space = [](char c) { return c <= ' ' && (c == ' ' || (c >= '\t' && c <= '\r')); };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

std::string lower(std::string_view text);
bool equal_ignoring_case(std::string_view a, std::string_view b);
bool contains_ignoring_case(std::span<const std::string> names, std::string_view name);
bool all_digits(std::string_view text);
// ASCII letters, digits and _, and no digit first.
bool is_identifier(std::string_view text);
bool is_utf8(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);

std::string_view last_line(std::string_view text);

// The whole of `text` as a decimal number, whatever the locale.
std::optional<double> parse_number(std::string_view text);

// A number as a spreadsheet formats it, in plain form: 1.234,5 and 1 234,5 give 1234.5 if `mark` is
// a comma. Without a fraction, separators are ambiguous, and the result is nothing.
std::optional<std::string> plain_decimal(std::string_view text, char mark);

// A whole number's digits (5.0 gives "5"), or else the shortest text that reads back as `number`.
// NaN gives "".
std::string number_text(double number);
std::string number_text(float number);

// Users' text for a message: cut short, with control characters escaped.
std::string printable(std::string_view text);
// The same in quotes.
std::string quote(std::string_view text);

// "a, b, c", cut short after `most` names.
std::string list_names(std::span<const std::string> names, size_t most = 12);

// In a time that does not depend on where they differ. `secret` is not empty.
bool is_same_secret(std::string_view given, std::string_view secret);

}  // namespace tidemill
