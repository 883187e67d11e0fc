#pragma once

#include <optional>
#include <string>
#include <string_view>

// Works on JSON as it is stored: checked, and written again without spaces. Numbers keep their
// digits, and equal strings are spelled alike.
namespace tidemill::events {

// The members of an object, or the items of an array, as their text. Empty text has none.
class Members {
 public:
  explicit Members(std::string_view container);

  // Moves to the next. Returns false at the end.
  bool next();

  // With its quotes. Empty in an array.
  std::string_view key;
  std::string_view value;

 private:
  std::string_view take_value();

  std::string_view rest_;
  bool is_object_;
};

// The last value under `key`, which has its quotes.
std::optional<std::string_view> find_member(std::string_view object, std::string_view key);

// Adds `value` with the members of each object in the order of their keys.
void append_sorted(std::string& text, std::string_view value);

// Adds a member to the object that `text` ends in, which is still open. `key` has its quotes.
void append_member(std::string& text, std::string_view key, std::string_view value);

}  // namespace tidemill::events
