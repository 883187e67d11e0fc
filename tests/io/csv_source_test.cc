#include "io/csv_source.h"

#include <arrow/array.h>
#include <arrow/io/memory.h>
#include <arrow/record_batch.h>

#include <random>

#include "io/scan.h"
#include "support/csv_oracle.h"
#include "support/testing.h"

namespace tidemill::io {
namespace {

std::unique_ptr<Source> source_of(const std::string& text, const ReadOptions& options = {}) {
  const auto stream = std::make_shared<arrow::io::BufferReader>(arrow::Buffer::FromString(text));
  return open_csv(TextBlocks(stream, "data"), "data", options);
}

// The header, then the rows.
Records read_all(const std::string& text, const ReadOptions& options = {}) {
  Records records;
  const auto work = [&](int, const Batch& batch, Turn& turn) {
    EXPECT_TRUE(batch.rows->ValidateFull().ok());
    turn.in_order([&] {
      if (records.empty()) records.push_back(batch.names());
      for (int64_t row = 0; row < batch.size(); ++row) {
        std::vector<std::string>& cells = records.emplace_back();
        for (const auto& column : batch.rows->columns()) {
          cells.emplace_back(static_cast<const arrow::StringViewArray&>(*column).GetView(row));
        }
      }
    });
  };
  scan(*source_of(text, options), 3, work, [](auto) {});
  return records;
}

TEST(CsvSource, AgreesWithArrowAcrossBlocksAndThreads) {
  const std::array cells = {
      "",        "7", "007", "a value of over twelve bytes", "\"x,\r\ny\"", "\"say \"\"hi\"\"\"",
      "5\" disk"};
  std::mt19937 random(1);
  std::string text = "a,b,c\n";
  for (int row = 0; row < 20'000; ++row) {
    text += fmt::format("{},{},{}{}", cells[random() % 7], row, cells[random() % 7],
                        row % 3 == 0 ? "\r\n" : "\n");
  }
  EXPECT_EQ(read_all(text), arrow_records(text, ','));
}

TEST(CsvSource, FindsTheTableInAFileAsPeopleSaveIt) {
  const Records table = {{"click", "price"}, {"1", "2.5"}, {"0", "3"}};
  const ReadOptions options{.expected = {"click"}, .never_empty = "click"};
  for (const char* text :
       {"click,price\n1,2.5\n0,3", "click;price\r\n1;2,5\r\n;\r\n0;3\r\n",
        "sep=|\nclick|price\n1|2.5\n\n0|3\n", "Clicks, March\n\nclick\tprice\n1\t2.5\n0\t3\n",
        "Report,\n,\n\"click\", price \n\"1\",2.5\n0,3\n"}) {
    EXPECT_EQ(read_all(text, options), table) << text;
  }
}

TEST(CsvSource, KeepsARowOfEmptyCellsWhereItCouldBeData) {
  EXPECT_EQ(read_all("a,b\n,\n1,2\n").size(), 3);
}

TEST(CsvSource, ReportsTheFirstBadLineOfSeveral) {
  std::string text = "a,b\n\"two\nlines\",2\n";
  for (int line = 4; line < 200'000; ++line) {
    text += line < 100'000 || line % 1000 != 0 ? "1,2\n" : "1\n";
  }
  EXPECT_THAT([&] { read_all(text); }, fails_with("data, line 100000: the row has 1 cell"));
}

TEST(CsvSource, RefusesAnOpenQuoteAndAnEndlessRow) {
  EXPECT_THAT([] { read_all("a,b\n1,2\n3,\"4\n5,6\n"); },
              fails_with("line 3: a quote is never closed"));
  EXPECT_THAT([] { read_all("a,b\n1,2\n3,4\n5," + std::string(kMaxRowBytes + 1, 'x')); },
              fails_with("line 4: the row is longer than the limit"));
}

TEST(Scan, PassesNothingOnAfterAFailedBatch) {
  std::string text = "a\n";
  for (int row = 0; row < 300'000; ++row) text += "12345\n";
  std::atomic<int64_t> delivered = 0;
  const auto work = [&](int, const Batch& batch, Turn& turn) {
    if (batch.where(0) == "data, line 2") throw RowError(3, "no");
    turn.in_order([&] { delivered += batch.size(); });
  };
  EXPECT_THAT([&] { scan(*source_of(text), 4, work, [](auto) {}); },
              fails_with("data, line 5: no"));
  EXPECT_EQ(delivered, 0);
}

}  // namespace
}  // namespace tidemill::io
