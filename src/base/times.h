#pragma once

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

}  // namespace tidemill
