#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tidemill {

// Whether `text` spells a date, with or without a time of day: 2024-03-01T10:00:00Z, 1/3/24 10:00,
// 01.03.2024, 1 Mar 2024. Which number is the day does not matter here.
bool looks_like_date(std::string_view text);

// Whether `number` is a time from 1990 to 2100 in Unix seconds, or in milli-, micro- or
// nanoseconds.
bool looks_like_unix_time(double number);

// The present time in UTC, as 2024-03-01T10:00:00Z.
std::string utc_now();

// Times and durations below are in milliseconds, and times count from 1970 in UTC.
int64_t time_now();
// The start of the year 1.
constexpr int64_t kEarliestTime = -62'135'596'800'000;

struct ZonedTime {
  int64_t time = 0;
  // Minutes east of UTC. Nothing if the text named no zone, and was then read as UTC.
  std::optional<int> zone;
  // Past the millisecond.
  int microseconds = 0;
};

// ISO 8601, from a date alone to 2024-03-01T10:00:00.123456+05:30, in the years 1 to 9998. Digits
// past the microsecond are dropped.
std::optional<ZonedTime> parse_time(std::string_view text);
// The same for the setting `name`, which an error names.
int64_t time_setting(std::string_view name, std::string_view text);

// 2024-03-01T10:00:00.000Z, or with an offset such as +05:30.
void append_time(std::string& text, int64_t time, int zone = 0);
std::string time_text(int64_t time);

// "4 days", "1.5 hours", "90min", "4d".
int64_t duration_setting(std::string_view name, std::string_view text);

}  // namespace tidemill
