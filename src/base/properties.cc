#include "base/properties.h"

#include <arrow/result.h>
#include <arrow/util/utf8.h>

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace tidemill {
namespace {

constexpr std::string_view kSpaces = " \t\f";

class PropertiesReader {
 public:
  PropertiesReader(std::string_view text, std::string_view source)
      : text_(text), rest_(text), source_(source) {}

  // Moves to the next name. Returns false at the end.
  bool find_name() {
    for (skip(" \t\f\r\n"); at("#!"); skip(" \t\f\r\n")) {
      rest_.remove_prefix(std::min(rest_.find_first_of("\r\n"), rest_.size()));
    }
    return !rest_.empty();
  }

  std::string name() {
    std::string name = take_until("=: \t\f\r\n");
    skip_spaces();
    if (at("=:")) rest_.remove_prefix(1);
    skip_spaces();
    return name;
  }

  std::string value() { return take_until("\r\n"); }

 private:
  bool at(std::string_view choices) const {
    return !rest_.empty() && choices.find(rest_[0]) != std::string_view::npos;
  }

  void skip(std::string_view choices) {
    while (at(choices)) rest_.remove_prefix(1);
  }

  bool skip_continuation() {
    if (!rest_.starts_with("\\\r") && !rest_.starts_with("\\\n")) return false;
    rest_.remove_prefix(rest_.starts_with("\\\r\n") ? 3 : 2);
    skip(kSpaces);
    return true;
  }

  void skip_spaces() {
    skip(kSpaces);
    while (skip_continuation()) {
    }
  }

  std::string take_until(std::string_view ends) {
    std::string taken;
    size_t kept = 0;
    while (!rest_.empty() && !at(ends)) {
      if (skip_continuation()) continue;
      const bool is_space = at(kSpaces);
      const char next = take();
      next == '\\' ? add_escaped(taken) : taken.push_back(next);
      if (!is_space) kept = taken.size();
    }
    return taken.substr(0, kept);
  }

  char take() { return std::exchange(rest_, rest_.substr(1))[0]; }

  void add_escaped(std::string& taken) {
    if (rest_.empty()) return;
    const char escaped = take();
    if (escaped != 'u') {
      const size_t control = std::string_view("tnrf").find(escaped);
      taken += control == std::string_view::npos ? escaped : "\t\n\r\f"[control];
      return;
    }
    std::u16string units(1, code_unit());
    if ((units[0] & 0xFC00) == 0xD800 && rest_.starts_with("\\u")) {
      rest_.remove_prefix(2);
      units += code_unit();
    }
    const auto converted = arrow::util::UTF16StringToUTF8(units);
    if (!converted.ok()) refuse_escape();
    taken += *converted;
  }

  char16_t code_unit() {
    uint16_t unit = 0;
    const char* const first = rest_.data();
    if (rest_.size() < 4 || std::from_chars(first, first + 4, unit, 16).ptr != first + 4) {
      refuse_escape();
    }
    rest_.remove_prefix(4);
    return unit;
  }

  [[noreturn]] void refuse_escape() const {
    const auto line = 1 + std::count(text_.begin(), text_.end() - std::ssize(rest_), '\n');
    fail(R"({}, line {}: \u must start a character's code; write a backslash as \\)", source_,
         line);
  }

  std::string_view text_;
  std::string_view rest_;
  std::string_view source_;
};

}  // namespace

std::vector<std::pair<std::string, std::string>> parse_properties(std::string_view text,
                                                                  std::string_view source) {
  if (!is_utf8(text)) fail("{} is not UTF-8; save it as UTF-8", source);
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::vector<std::pair<std::string, std::string>> properties;
  for (PropertiesReader reader(text, source); reader.find_name();) {
    std::string name = reader.name();
    properties.emplace_back(std::move(name), reader.value());
  }
  return properties;
}

}  // namespace tidemill
