#include "sparse/keys.h"

#include <arrow/array.h>
#include <arrow/builder.h>

#include <cmath>
#include <set>

#include "sparse/cells.h"
#include "sparse/schema.h"
#include "support/testing.h"

namespace tidemill::sparse {
namespace {

template <class Builder, class Value>
FeatureKeys keys_of(const std::vector<Value>& values) {
  Builder builder;
  EXPECT_TRUE(builder.AppendNull().ok());
  for (const Value& value : values) EXPECT_TRUE(builder.Append(value).ok());
  FeatureKeys keys;
  key_values(Cells(builder.Finish().ValueOrDie()->Slice(1), "column"), 7, keys);
  return keys;
}

// The vector path must not pass a cell that the plain one would change.
TEST(Keys, EqualThoseOfEachValueTakenAlone) {
  on_every_target([] {
    EXPECT_TRUE(rc::check([] {
      auto cells = *rc::gen::container<std::vector<std::string>>(rc::gen::element<std::string>(
          "", "5", "abcdef12", "-3", "twelve-bytes", "a\001b", "\001twelve-bytes\001\0017"));
      cells.insert(cells.begin() + *rc::gen::inRange<size_t>(0, cells.size() + 1),
                   *rc::gen::resize(3, text_from({"5", ".0", " ", "\001", "e+16", "none", "True",
                                                  "FALSE", "0123456789"})));
      FeatureKeys expected;
      for (uint32_t row = 0; row < cells.size(); ++row) {
        for (const std::string_view value : split(cells[row], '\001')) {
          if (canonical(value).empty()) continue;
          expected.keys.push_back(value_key(canonical(value), 7));
          expected.rows.push_back(row);
        }
      }
      for (const FeatureKeys& keys :
           {keys_of<arrow::StringBuilder>(cells), keys_of<arrow::StringViewBuilder>(cells),
            keys_of<arrow::LargeBinaryBuilder>(cells)}) {
        RC_ASSERT(keys.keys == expected.keys);
        RC_ASSERT(keys.rows == expected.rows);
      }
    }));
  });
}

RC_GTEST_PROP(Keys, OfANumberAreThoseOfItsDigits,
              (const std::vector<int32_t>& narrow, const std::vector<int64_t>& wide)) {
  const auto texts = [](const auto& numbers, const char* suffix) {
    std::vector<std::string> result;
    result.reserve(numbers.size());
    for (const auto number : numbers) result.push_back(std::to_string(number) + suffix);
    return keys_of<arrow::StringBuilder>(result).keys;
  };
  RC_ASSERT(keys_of<arrow::Int32Builder>(narrow).keys == texts(narrow, ""));
  RC_ASSERT(keys_of<arrow::DoubleBuilder>(narrow).keys == texts(narrow, ".0"));
  RC_ASSERT(keys_of<arrow::Int64Builder>(wide).keys == texts(wide, ""));
}

TEST(Keys, KeepApartWhatDiffers) {
  const std::vector<std::string> values = {"7",
                                           "007",
                                           "007.0",
                                           "7.",
                                           "7.5",
                                           "7.50",
                                           "None",
                                           "+7",
                                           "10000169349117863715",
                                           "10000169349117863716"};
  const FeatureKeys keys = keys_of<arrow::StringBuilder>(values);
  EXPECT_EQ(std::set(keys.keys.begin(), keys.keys.end()).size(), values.size());
}

TEST(Keys, DoNotCollideAcrossColumnsOfSmallNumbers) {
  std::vector<uint64_t> keys;
  for (int column = 1; column <= 13; ++column) {
    const uint64_t seed = seed_for(fmt::format("integer_feature_{}", column));
    for (int value = 0; value < 20'000; ++value) {
      keys.push_back(value_key(std::to_string(value), seed));
    }
  }
  std::ranges::sort(keys);
  EXPECT_EQ(std::ranges::adjacent_find(keys), keys.end());
}

RC_GTEST_PROP(Buckets, AreHalvesOfEachDoubling, (float a, float b)) {
  const auto plain = [](float number) {
    int exponent = 0;
    const float fraction = std::frexp(number, &exponent);
    return std::pair(exponent, std::trunc(fraction * 4));
  };
  for (const float other : {b, a * 1.2F, -a}) {
    RC_ASSERT((bucket_of(a) == bucket_of(other)) == (plain(a) == plain(other)));
  }
}

TEST(Cross, IsTheOrderedProductAndEmptyWhereASideIs) {
  const FeatureKeys left{.keys = {1, 2, 3, 1}, .rows = {0, 0, 1, 3}, .multi_valued = true};
  const FeatureKeys right{.keys = {2, 1, 9, 2}, .rows = {0, 0, 2, 3}, .multi_valued = true};
  FeatureKeys cross;
  key_cross(left, right, cross);
  ASSERT_THAT(cross.rows, testing::ElementsAre(0, 0, 0, 0, 3));
  EXPECT_EQ(std::set(cross.keys.begin(), cross.keys.end()).size(), 4);
  EXPECT_EQ(cross.keys.front(), cross.keys.back());
}

TEST(Cross, IsCappedAndSaysSo) {
  const FeatureKeys many{.keys = std::vector<uint64_t>(100'000),
                         .rows = std::vector<uint32_t>(100'000)};
  FeatureKeys cross;
  key_cross(many, many, cross);
  EXPECT_EQ(cross.size(), kMaxCrossKeys);
  EXPECT_EQ(cross.capped_rows, 1);
}

TEST(SchemaFiles, IgnoreCommentsBlankLinesAndSpaces) {
  const Schema schema{
      parse_combine_schema("\xEF\xBB\xBF# note\r\n a \r\n\r\nb@a\na # c@d\n", "file")};
  ASSERT_EQ(schema.features.size(), 3);
  EXPECT_EQ(schema.features[2].name(), "a#c@d");
  EXPECT_THAT(schema.spaces(), testing::ElementsAre(0, 0, 1));
  EXPECT_THAT(parse_column_names("# note\n0 label\nraw@user id\n3\titem\n", "file"),
              testing::ElementsAre("label", "user id", "", "item"));
}

TEST(SchemaFiles, NameTheBadLine) {
  EXPECT_THAT([] { parse_combine_schema("a\nb#\n", "file"); }, fails_with("file, line 2"));
  EXPECT_THAT([] { parse_column_names("0 a\n0 b\n", "file"); },
              fails_with("line 2: column 0 is already"));
  EXPECT_THAT([] { parse_column_names("99999999999 a\n", "file"); }, fails_with("the limit is"));
  EXPECT_THAT([] { parse_column_names("\n# only\n", "file"); }, fails_with("names no columns"));
}

}  // namespace
}  // namespace tidemill::sparse
