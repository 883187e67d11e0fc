#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tidemill {

// A spelling of times in Java's letters: y, M, d, E, H, h, m, s, S, a, X and Z, with 'quoted text'
// and [optional parts]. Names are English. Two-digit years are from 1969 to 2068.
class TimePattern {
 public:
  struct Time {
    // Since 1970. Without a zone, it is read as UTC.
    int64_t microseconds = 0;
    bool has_clock = false;
    bool has_zone = false;
  };

  // ISO 8601, as parse_time() reads it.
  TimePattern() = default;
  explicit TimePattern(std::string_view pattern);

  std::optional<Time> read(std::string_view text) const;
  // Empty for ISO 8601.
  const std::string& text() const { return text_; }

 private:
  struct Step {
    char symbol;
    // How often a letter or bracket stands. 0 for a character that must be there as it is.
    int count;
  };
  class Reader;

  std::string text_;
  std::vector<Step> steps_;
};

}  // namespace tidemill
