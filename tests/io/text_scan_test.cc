#include "io/text_scan.h"

#include "support/csv_oracle.h"
#include "support/testing.h"

namespace tidemill::io {
namespace {

rc::Gen<std::string> csv_like() {
  return rc::gen::scale(2, text_from({",", ",", "\n", "\r\n", "\r", "\"", "\"\"", ",\"a,\nb\"", "x",
                                      "0123456789", "\t", " "}));
}

TEST(Tokenize, AgreesWithArrow) {
  on_every_target([] {
    EXPECT_TRUE(rc::check([] {
      const std::string text = *csv_like();
      const char delimiter = *rc::gen::element(',', '\t');
      const std::optional<Records> records = our_records(text, delimiter);
      if (records) {
        RC_ASSERT(*records == arrow_records(text, delimiter));
      } else {
        RC_ASSERT(our_records(text + '"', delimiter) == arrow_records(text + '"', delimiter));
      }
    }));
  });
}

TEST(Tokenize, TakesAStepOfNothingButSeparators) {
  on_every_target([] {
    EXPECT_EQ(our_records(std::string(200, ','), ','), Records{std::vector<std::string>(201)});
  });
}

TEST(Survey, AgreesWithAPlainLoop) {
  on_every_target([] {
    EXPECT_TRUE(rc::check([] {
      const std::string text = *csv_like();
      RC_ASSERT(survey(text).newlines == std::ranges::count(text, '\n'));
      RC_ASSERT(survey(text).has_quote == (text.find('"') != std::string::npos));
    }));
  });
}

}  // namespace
}  // namespace tidemill::io
