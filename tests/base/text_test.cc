#include "base/text.h"

#include <cmath>

#include "base/short_text.h"
#include "base/times.h"
#include "base/units.h"
#include "support/testing.h"

namespace tidemill {
namespace {

RC_GTEST_PROP(ShortText, IsItsLengthThenItsBytesThenZeros, (const std::string& any)) {
  const std::string text = any.substr(0, *rc::gen::inRange(0, 13));
  std::string expected = static_cast<char>(text.size()) + std::string(3, '\0') + text;
  expected.resize(sizeof(ShortText));
  const std::string followed = text + "????????????";
  for (const ShortText made :
       {ShortText::copy(text), ShortText::load(followed.data(), text.size())}) {
    RC_ASSERT(std::string(reinterpret_cast<const char*>(&made), sizeof made) == expected);
  }
}

RC_GTEST_PROP(NumberText, ReadsBackExactly, (double number)) {
  RC_ASSERT(parse_number(number_text(number)) == number);
}

TEST(NumberText, SpellsWholeNumbersAsIntegers) {
  EXPECT_EQ(number_text(5.0), "5");
  EXPECT_EQ(number_text(-0.0), "0");
  EXPECT_EQ(number_text(0.1F), "0.1");
  EXPECT_EQ(number_text(double{NAN}), "");
}

TEST(ParseNumber, TakesTheWholeTextOrNothing) {
  EXPECT_EQ(parse_number("+1.5e3"), 1500);
  for (const char* text : {"", "+", "+-1", "1 ", "1,5", "0x10", "1.2.3"}) {
    EXPECT_EQ(parse_number(text), std::nullopt) << text;
  }
}

TEST(PlainDecimal, UndoesOnlyWhatIsUnambiguous) {
  EXPECT_EQ(plain_decimal("-1.234.567,5", ','), "-1234567.5");
  EXPECT_EQ(plain_decimal("1\u00A0234,50", ','), "1234.50");
  EXPECT_EQ(plain_decimal("1,5E-07", ','), "1.5E-07");
  EXPECT_EQ(plain_decimal("1,234.5", '.'), "1234.5");
  for (const char* text : {"1.234", "1,2,3", "1.23,4", "a,1", "1,", ",5", "1,5 kg"}) {
    EXPECT_EQ(plain_decimal(text, ','), std::nullopt) << text;
  }
}

TEST(Quote, KeepsControlCharactersOffTheTerminal) {
  EXPECT_EQ(quote("a\x1b[2J\n"), "'a\\x1b[2J\\x0a'");
  EXPECT_TRUE(is_utf8(quote(std::string(59, 'a') + "\xC3\xA9")));
}

TEST(Sizes, HaveDecimalAndBinaryUnits) {
  EXPECT_EQ(parse_size("1500"), 1500);
  EXPECT_EQ(parse_size("2 MB"), 2'000'000);
  EXPECT_EQ(parse_size("1.5GiB"), 3U << 29);
  EXPECT_EQ(parse_size("4g"), uint64_t{4} << 30);
  for (const char* text : {"", "MB", "-1", "1x", "1.2.3GB", "99999999999TB"}) {
    EXPECT_THAT([&] { parse_size(text); }, fails_with("is not a size")) << text;
  }
  EXPECT_EQ(format_size(1'500'000'000), "1.5 GB");
  EXPECT_EQ(format_count(1'002'003), "1,002,003");
}

TEST(Dates, AreToldFromIdsAndVersions) {
  for (const char* text : {"2024-03-01", "2024-03-01T10:00:00.123+01:00", "2024/3/1 9:05", "1/3/24",
                           "01.03.2024 10:00", "1 Mar 2024", "01-Mar-24", "March 1, 2024 10:00 PM",
                           "Fri, 01 Mar 2024 10:00:00 GMT"}) {
    EXPECT_TRUE(looks_like_date(text)) << text;
  }
  for (const char* text :
       {"14102100", "10.2.14", "192.168.0.1", "1234-56-78", "may", "12-34-5678"}) {
    EXPECT_FALSE(looks_like_date(text)) << text;
  }
}

}  // namespace
}  // namespace tidemill
