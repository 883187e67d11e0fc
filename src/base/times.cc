#include "base/times.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <regex>

namespace tidemill {

bool looks_like_date(std::string_view text) {
  constexpr size_t kShortest = 6;
  constexpr size_t kLongest = 64;
  if (text.size() < kShortest || text.size() > kLongest) return false;
  if (text.find_first_of("-/. :") == std::string_view::npos) return false;
  static const std::regex kDate = [] {
    const std::string month = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?";
    return std::regex(
        R"(((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?()"
        R"((19|20)\d\d[-/.][01]?\d[-/.][0-3]?\d|[0-3]?\d[-/.][0-3]?\d[-/.](19|20)\d\d|)"
        R"([0-3]?\d/[0-3]?\d/\d\d|[0-3]?\d(st|nd|rd|th)?[-/ ])" +
            month + R"([-/, ]+(\d\d){1,2}|)" + month + R"( [0-3]?\d(st|nd|rd|th)?,? \d{4}))" +
            R"((,?[t :]\d\d?:\d\d[-+:.,\d a-z]*)?)",
        std::regex::icase | std::regex::nosubs);
  }();
  return std::regex_match(text.begin(), text.end(), kDate);
}

bool looks_like_unix_time(double number) {
  return std::ranges::any_of(std::array{1.0, 1e3, 1e6, 1e9}, [&](double per_second) {
    return number >= 631152000 * per_second && number < 4102444800 * per_second;
  });
}

std::string utc_now() { return fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))); }

}  // namespace tidemill
