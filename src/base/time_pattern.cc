#include "base/time_pattern.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "base/error.h"
#include "base/text.h"
#include "base/times.h"

namespace tidemill {
namespace {

constexpr std::array<std::string_view, 12> kMonths = {
    "january", "february", "march",     "april",   "may",      "june",
    "july",    "august",   "september", "october", "november", "december"};
constexpr std::array<std::string_view, 7> kDays = {"monday", "tuesday",  "wednesday", "thursday",
                                                   "friday", "saturday", "sunday"};
constexpr std::array<std::string_view, 2> kHalves = {"am", "pm"};

}  // namespace

// What has been read so far. A copy tries an optional part.
class TimePattern::Reader {
 public:
  explicit Reader(std::string_view text) : rest_(text) {}

  // Takes the steps up to the bracket that closes them, and that too.
  bool follow(std::span<const Step>& steps) {
    bool fits = true;
    while (!steps.empty()) {
      const Step step = std::exchange(steps, steps.subspan(1))[0];
      if (step.count > 0 && step.symbol == ']') break;
      if (step.count > 0 && step.symbol == '[') {
        if (Reader tried = *this; tried.follow(steps)) *this = tried;
      } else {
        fits = fits && take(step);
      }
    }
    return fits;
  }

  std::optional<Time> finish() const {
    const std::chrono::year_month_day date{std::chrono::year(year_), std::chrono::month(month_),
                                           std::chrono::day(day_)};
    if (!rest_.empty() || !date.ok() || year_ == 0 || (half_ > 0 && hour_ > 12)) return {};
    const int64_t days = std::chrono::sys_days(date).time_since_epoch().count();
    const int hour = half_ > 0 ? hour_ % 12 + 12 * (half_ - 1) : std::max(hour_, 0);
    const int64_t seconds = ((days * 24 + hour) * 60 + minute_ - zone_.value_or(0)) * 60 + second_;
    return Time{seconds * 1'000'000 + fraction_, hour_ >= 0, zone_.has_value()};
  }

 private:
  bool take(Step step) {
    int weekday = 0;
    switch (step.count == 0 ? 0 : step.symbol) {
      case 'y':
        if (step.count != 2) return number(year_, 4, 4, 9998);
        if (!number(year_, 2, 2, 99)) return false;
        year_ += year_ < 69 ? 2000 : 1900;
        return true;
      case 'M':
        return step.count > 2 ? name(month_, kMonths) : number(month_, 1, 2, 12);
      case 'd':
        return number(day_, 1, 2, 31);
      case 'E':
        return name(weekday, kDays);
      case 'H':
      case 'h':
        return number(hour_, 1, 2, 23);
      case 'm':
        return number(minute_, step.count > 1 ? 2 : 1, 2, 59);
      case 's':
        return number(second_, step.count > 1 ? 2 : 1, 2, 59);
      case 'S':
        return fraction();
      case 'a':
        return name(half_, kHalves);
      case 'X':
      case 'Z':
        return zone();
      default:
        return word({&step.symbol, 1});
    }
  }

  bool word(std::string_view wanted) {
    if (!equal_ignoring_case(rest_.substr(0, wanted.size()), wanted)) return false;
    rest_.remove_prefix(wanted.size());
    return true;
  }

  bool name(int& place, std::span<const std::string_view> names) {
    for (place = 1; const std::string_view each : names) {
      if (word(each) || word(each.substr(0, 3))) return true;
      ++place;
    }
    return false;
  }

  bool number(int& value, int least_digits, int most_digits, int most) {
    int digits = 0;
    for (value = 0; digits < most_digits && all_digits(rest_.substr(0, 1)); ++digits) {
      value = 10 * value + std::exchange(rest_, rest_.substr(1))[0] - '0';
    }
    return digits >= least_digits && value <= most;
  }

  bool fraction() {
    const size_t before = rest_.size();
    if (!number(fraction_, 1, 6, 999'999)) return false;
    for (size_t digits = before - rest_.size(); digits < 6; ++digits) fraction_ *= 10;
    int nanoseconds = 0;
    return number(nanoseconds, 0, 3, 999);
  }

  bool zone() {
    zone_ = 0;
    if (word("Z") || word("UTC") || word("GMT")) return true;
    const int sign = word("+") ? 1 : word("-") ? -1 : 0;
    int hours = 0;
    int minutes = 0;
    if (sign == 0 || !number(hours, 2, 2, 23)) return false;
    if (!number(minutes, word(":") ? 2 : 0, 2, 59)) return false;
    zone_ = sign * (60 * hours + minutes);
    return true;
  }

  std::string_view rest_;
  int year_ = 1970;
  int month_ = 1;
  int day_ = 1;
  int hour_ = -1;
  int half_ = 0;
  int minute_ = 0;
  int second_ = 0;
  int fraction_ = 0;
  std::optional<int> zone_;
};

TimePattern::TimePattern(std::string_view pattern) : text_(pattern) {
  constexpr size_t kLongest = 100;
  if (pattern.size() > kLongest) fail("a time's format may have {} characters", kLongest);
  bool quoted = false;
  int depth = 0;
  for (size_t at = 0; at < pattern.size() && depth >= 0; ++at) {
    const char c = pattern[at];
    if (c == '\'') {
      if (at > 0 && pattern[at - 1] == c) steps_.push_back({c, 0});
      quoted = !quoted;
    } else if (!quoted && (c == '[' || c == ']')) {
      depth += c == '[' ? 1 : -1;
      steps_.push_back({c, 1});
    } else if (quoted || std::isalpha(static_cast<unsigned char>(c)) == 0) {
      steps_.push_back({c, 0});
    } else if (std::string_view("yMdEHhmsSaXZ").find(c) == std::string_view::npos) {
      fail("the format {} has {}; its letters are y M d E H h m s S a X Z, as in yyyy-MM-dd",
           quote(pattern), c);
    } else if (at > 0 && pattern[at - 1] == c) {
      ++steps_.back().count;
    } else {
      steps_.push_back({c, 1});
    }
  }
  if (quoted || depth != 0) fail("the format {} has an open quote or bracket", quote(pattern));
  const auto has = [&](char letter) {
    return std::ranges::any_of(steps_, [&](Step s) { return s.count > 0 && s.symbol == letter; });
  };
  if (has('m') && !has('H') && !has('h')) {
    fail("the format {} has minutes and no hours; the month is MM", quote(pattern));
  }
}

std::optional<TimePattern::Time> TimePattern::read(std::string_view text) const {
  if (steps_.empty()) {
    const bool says_utc = text.ends_with(" UTC");
    const auto read = parse_time(text.substr(0, text.size() - (says_utc ? 4 : 0)));
    if (!read) return std::nullopt;
    return Time{1000 * read->time + read->microseconds, text.size() > 10, says_utc || read->zone};
  }
  Reader reader(text);
  std::span<const Step> steps = steps_;
  return reader.follow(steps) ? reader.finish() : std::nullopt;
}

}  // namespace tidemill
