#include "base/times.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <ctime>
#include <regex>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace tidemill {
namespace {

constexpr int64_t kMinute = 60'000;
constexpr int64_t kHour = 60 * kMinute;
constexpr int64_t kDay = 24 * kHour;

class TimeReader {
 public:
  explicit TimeReader(std::string_view text) : rest_(text) {}

  std::optional<ZonedTime> read() {
    const std::chrono::year year(number(4, 9998));
    take("-");
    const std::chrono::month month(number(2, 12));
    take("-");
    const std::chrono::year_month_day date(year, month, std::chrono::day(number(2, 31)));
    if (!date.ok() || year == std::chrono::year(0)) return std::nullopt;
    ZonedTime read{std::chrono::sys_days(date).time_since_epoch().count() * kDay};
    if (take("Tt ") != 0) {
      read.time += time_of_day();
      read.microseconds = microseconds_ % 1000;
      read.zone = zone();
      read.time -= read.zone.value_or(0) * kMinute;
    }
    return valid_ && rest_.empty() ? std::optional(read) : std::nullopt;
  }

 private:
  int64_t time_of_day() {
    int64_t time = number(2, 23) * kHour;
    if (take(":") == 0 && !at_digit()) return time;
    time += number(2, 59) * kMinute;
    if (take(":") == 0 && !at_digit()) return time;
    time += number(2, 59) * 1000;
    if (take(".,") == 0) return time;
    microseconds_ = number(1, 9) * 100'000;
    for (int scale = 10'000; at_digit(); scale /= 10) microseconds_ += number(1, 9) * scale;
    return time + microseconds_ / 1000;
  }

  std::optional<int> zone() {
    take(" ");
    if (take("Zz") != 0) return 0;
    const char sign = take("+-");
    if (sign == 0) return std::nullopt;
    int minutes = number(2, 23) * 60;
    if (take(":") != 0 || at_digit()) minutes += number(2, 59);
    return sign == '-' ? -minutes : minutes;
  }

  bool at_digit() const { return !rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9'; }

  char take(std::string_view choices) {
    if (rest_.empty() || std::ranges::find(choices, rest_[0]) == choices.end()) return 0;
    return std::exchange(rest_, rest_.substr(1))[0];
  }

  int number(int digits, int most) {
    int value = 0;
    for (; digits > 0 && at_digit(); --digits, rest_.remove_prefix(1)) {
      value = 10 * value + rest_[0] - '0';
    }
    valid_ &= digits == 0 && value <= most;
    return value;
  }

  std::string_view rest_;
  int microseconds_ = 0;
  bool valid_ = true;
};

double unit_length(std::string_view unit) {
  constexpr std::array<std::pair<std::string_view, int64_t>, 6> kUnits = {
      {{"ms milli millis millisecond milliseconds", 1},
       {"s sec secs second seconds", 1000},
       {"m min mins minute minutes", kMinute},
       {"h hr hrs hour hours", kHour},
       {"d day days", kDay},
       {"w week weeks", 7 * kDay}}};
  for (const auto& [names, length] : kUnits) {
    if (std::ranges::count(split(names, ' '), unit) > 0) return length;
  }
  return NAN;
}

}  // namespace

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

int64_t time_now() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
}

std::optional<ZonedTime> parse_time(std::string_view text) { return TimeReader(text).read(); }

int64_t time_setting(std::string_view name, std::string_view text) {
  const std::optional<ZonedTime> read = parse_time(trim(text));
  if (!read) fail("{} must be a time such as 2027-01-02T10:00:00Z, not {}", name, quote(text));
  return read->time;
}

void append_time(std::string& text, int64_t time, int zone) {
  using std::chrono::milliseconds;
  const std::chrono::sys_time<milliseconds> local(milliseconds(time + zone * kMinute));
  const auto day = std::chrono::floor<std::chrono::days>(local);
  const std::chrono::year_month_day date(day);
  const int64_t of_day = (local - day).count();
  const size_t start = text.size();
  text += zone == 0 ? "0000-00-00T00:00:00.000Z" : "0000-00-00T00:00:00.000+00:00";
  const auto put = [&](size_t last, uint32_t value) {
    for (char* at = &text[start + last]; value > 0; value /= 10) *at-- = '0' + value % 10;
  };
  put(3, static_cast<int>(date.year()));
  put(6, static_cast<unsigned>(date.month()));
  put(9, static_cast<unsigned>(date.day()));
  put(12, of_day / kHour);
  put(15, of_day / kMinute % 60);
  put(18, of_day / 1000 % 60);
  put(22, of_day % 1000);
  if (zone == 0) return;
  if (zone < 0) text[start + 23] = '-';
  put(25, std::abs(zone) / 60);
  put(28, std::abs(zone) % 60);
}

std::string time_text(int64_t time) {
  std::string text;
  append_time(text, time);
  return text;
}

int64_t duration_setting(std::string_view name, std::string_view text) {
  const std::string words = lower(trim(text));
  const size_t digits = std::min(words.find_first_not_of("0123456789."), words.size());
  const double length = parse_number(words.substr(0, digits)).value_or(NAN) *
                        unit_length(trim(std::string_view(words).substr(digits)));
  // 6M may be meant as months.
  if (!(length <= 1000.0 * 365 * kDay) || trim(text).ends_with('M')) {
    fail("{} must be a duration such as \"4 days\", \"36 hours\" or \"90 minutes\", not {}", name,
         quote(text));
  }
  return std::llround(length);
}

}  // namespace tidemill
