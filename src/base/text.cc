#include "base/text.h"

#include <arrow/util/utf8.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace tidemill {
namespace {

char lower_ascii(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

template <class Float>
std::string shortest_text(Float number) {
  if (std::isnan(number)) return "";
  if (std::abs(number) < 0x1p63 && number == std::trunc(number)) {
    return std::to_string(static_cast<int64_t>(number));
  }
  return fmt::format("{}", number);
}

}  // namespace

std::string lower(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), lower_ascii);
  return result;
}

bool equal_ignoring_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, lower_ascii, lower_ascii);
}

bool contains_ignoring_case(std::span<const std::string> names, std::string_view name) {
  return std::ranges::any_of(names, [&](const auto& n) { return equal_ignoring_case(n, name); });
}

bool all_digits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) { return c >= '0' && c <= '9'; });
}

bool is_identifier(std::string_view text) {
  const auto is_letter = [](char c) {
    return c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
  };
  return !text.empty() && is_letter(text.front()) &&
         std::ranges::all_of(text, [&](char c) { return is_letter(c) || (c >= '0' && c <= '9'); });
}

bool is_utf8(std::string_view text) {
  arrow::util::InitializeUTF8();
  return arrow::util::ValidateUTF8(text);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string_view last_line(std::string_view text) { return split(trim(text), '\n').back(); }

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const char* const end = std::to_address(text.end());
  const auto parsed = std::from_chars(std::to_address(text.begin()), end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  return value;
}

std::optional<std::string> plain_decimal(std::string_view text, char mark) {
  const size_t at = text.rfind(mark);
  if (at == std::string_view::npos || !all_digits(text.substr(at + 1, 1))) return std::nullopt;
  std::string plain = fmt::format(".{}", text.substr(at + 1));
  std::string_view whole = text.substr(0, at);
  while (whole.size() > 4 && all_digits(whole.substr(whole.size() - 3))) {
    const std::array<std::string_view, 5> separators = {mark == ',' ? "." : ",", " ", "'", "\u00A0",
                                                        "\u202F"};
    const std::string_view before = whole.substr(0, whole.size() - 3);
    const auto* const found =
        std::ranges::find_if(separators, [&](auto s) { return before.ends_with(s); });
    if (found == separators.end() || plain.size() > 64) break;
    plain.insert(0, whole.substr(before.size()));
    whole = before.substr(0, before.size() - found->size());
  }
  plain.insert(0, whole);
  if (!all_digits(whole.substr(whole.starts_with('-') ? 1 : 0)) || !parse_number(plain)) {
    return std::nullopt;
  }
  return plain;
}

std::string number_text(double number) { return shortest_text(number); }
std::string number_text(float number) { return shortest_text(number); }

std::string printable(std::string_view text) {
  constexpr size_t kLongest = 60;
  size_t size = std::min(text.size(), kLongest);
  while (size > 0 && size < text.size() && (text[size] & 0xC0) == 0x80) --size;
  std::string shown;
  for (const char c : text.substr(0, size)) {
    const auto byte = static_cast<unsigned char>(c);
    shown += byte < 0x20 || byte == 0x7F ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
  }
  return size < text.size() ? shown + "..." : shown;
}

std::string quote(std::string_view text) { return "'" + printable(text) + "'"; }

std::string list_names(std::span<const std::string> names, size_t most) {
  std::string list;
  for (size_t i = 0; i < std::min(names.size(), most); ++i) {
    list += (i == 0 ? "" : ", ") + printable(names[i]);
  }
  return names.size() > most ? fmt::format("{} and {} more", list, names.size() - most) : list;
}

bool is_same_secret(std::string_view given, std::string_view secret) {
  size_t differences = given.size() ^ secret.size();
  for (size_t i = 0; i < given.size(); ++i) differences |= given[i] ^ secret[i % secret.size()];
  return differences == 0;
}

}  // namespace tidemill
