#include "base/times.h"

#include <array>
#include <ctime>

#include "support/testing.h"

namespace tidemill {
namespace {

RC_GTEST_PROP(Times, AreWrittenAsTheCLibraryDoesAndReadBack, ()) {
  const time_t seconds = *rc::gen::resize(100, rc::gen::inRange<time_t>(-30e9, 250e9));
  const int zone = *rc::gen::resize(100, rc::gen::inRange(-1439, 1440));
  const time_t local = seconds + 60 * zone;
  std::tm parts{};
  std::array<char, 32> expected{};
  RC_ASSERT(std::strftime(expected.data(), 32, "%FT%T.007", ::gmtime_r(&local, &parts)) == 23U);
  std::string text;
  append_time(text, 1000 * seconds + 7, zone);
  RC_ASSERT(text.starts_with(expected.data()));
  const ZonedTime read = parse_time(text).value_or(ZonedTime());
  RC_ASSERT(read.time == 1000 * seconds + 7 && read.zone == zone);
}

TEST(Times, HaveManySpellings) {
  for (const char* text :
       {"2024-03-01T10:00:00Z", "2024-03-01 10:00:00.000999z", "2024-03-01T15:30+05:30",
        "20240301T030000-0700", "2024-03-01T11:00:00,0 +01", "2024-03-01T10"}) {
    EXPECT_EQ(time_setting("it", text), 1709287200000) << text;
  }
  for (const char* text : {"", "2023-02-29", "2024-3-1", "01/03/2024", "2024-03-01T24:00:00Z",
                           "2024-03-01T10:00:00.Z", "2024-03-01T10:00Zx", "1709287200"}) {
    EXPECT_FALSE(parse_time(text)) << text;
  }
}

TEST(Durations, NeedAUnit) {
  for (const char* text : {"1.5 days", "36 hours", " 2160 Minutes", "36h", "1.5d", "129600s"}) {
    EXPECT_EQ(duration_setting("it", text), 129600000) << text;
  }
  for (const char* text :
       {"4", "days", "-4 days", "4 months", "4M", "1,5 days", "4 days 2 hours"}) {
    EXPECT_THAT([&] { duration_setting("it", text); }, fails_with("it must be a duration"));
  }
}

}  // namespace
}  // namespace tidemill
