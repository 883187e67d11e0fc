#include <arrow/array/array_primitive.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/chunked_array.h>

#include <map>
#include <numeric>

#include "base/random.h"
#include "expr/filter.h"
#include "expr/joins.h"
#include "expr/ordering.h"
#include "support/testing.h"

// Each kernel against the plain way to do its job.
namespace tidemill::expr {
namespace {

template <class T>
using Cells = std::vector<std::optional<T>>;
using Rows = std::vector<uint32_t>;

template <class Builder, class T>
Array array_of(const Cells<T>& cells) {
  Builder builder;
  for (const auto& cell : cells) EXPECT_TRUE(builder.AppendOrNull(cell).ok());
  return builder.Finish().ValueOrDie();
}

Column column_of(const Cells<int64_t>& cells) {
  const Array whole = array_of<arrow::Int64Builder>(cells);
  return std::make_shared<arrow::ChunkedArray>(
      arrow::ArrayVector{whole->Slice(0, cells.size() / 3), whole->Slice(cells.size() / 3)});
}

Rows rows_of(const Array& array) {
  Rows rows;
  for (const auto row : static_cast<const arrow::UInt32Array&>(*array)) {
    rows.push_back(row.value_or(kNoRow));
  }
  return rows;
}

// A few rows, or enough for every thread. One value has half of them.
Cells<int64_t> some_integers(size_t rows, uint64_t seed) {
  const uint64_t kinds = std::array<uint64_t, 3>{2, 50, 100'000}[seed % 3];
  const uint64_t step = seed % 2 == 0 ? 1 : 0x9E3779B97F4A7C15;
  Cells<int64_t> cells(rows);
  for (size_t row = 0; row < rows; ++row) {
    const uint64_t bits = random_bits(seed, row);
    if (bits % 10 != 0) cells[row] = (bits % 2 == 0 ? (bits >> 8) % kinds : 1) * step;
  }
  return cells;
}

class Sized : public testing::TestWithParam<std::tuple<size_t, uint64_t>> {
 protected:
  const size_t rows_ = std::get<0>(GetParam());
  const Cells<int64_t> keys_ = some_integers(rows_, std::get<1>(GetParam()));
  const Cells<int64_t> times_ = some_integers(rows_, std::get<1>(GetParam()) + 10);
};

INSTANTIATE_TEST_SUITE_P(Rows, Sized,
                         testing::Combine(testing::Values(0, 1, 65, 270'001),
                                          testing::Values(1, 2, 5)));

TEST_P(Sized, GroupsAreNumberedAsTheyAppearAndSortedWithin) {
  const Key key = {column_of(keys_)};
  const Groups groups = group_rows(rows_, {&key, 1});
  std::map<std::optional<int64_t>, uint32_t> numbers;
  for (size_t row = 0; row < rows_; ++row) {
    ASSERT_EQ(groups.of(row), numbers.emplace(keys_[row], numbers.size()).first->second);
  }
  Rows sorted(rows_);
  std::iota(sorted.begin(), sorted.end(), 0);
  std::ranges::stable_sort(sorted, {}, [&](uint32_t row) {
    return std::tuple(groups.of(row), !times_[row], times_[row]);
  });
  const SortKey by_time{array_of<arrow::Int64Builder>(times_)};
  EXPECT_TRUE(rows_of(order_rows(groups, {&by_time, 1}).rows()) == sorted);
}

TEST_P(Sized, AsOfFindsTheLastRowThatIsNoLater) {
  const size_t left = rows_ / 3;
  const auto sides = [&](const Cells<int64_t>& cells) -> Key {
    return {column_of(cells)->Slice(0, left), column_of(cells)->Slice(left)};
  };
  std::map<std::optional<int64_t>, std::map<std::optional<int64_t>, uint32_t>> history;
  for (size_t row = left; row < rows_; ++row) {
    if (keys_[row] && times_[row]) history[keys_[row]][times_[row]] = row - left;
  }
  Rows wanted;
  for (size_t row = 0; row < left; ++row) {
    const auto& own = history[keys_[row]];
    const auto later = own.upper_bound(times_[row]);
    wanted.push_back(later == own.begin() ? kNoRow : std::prev(later)->second);
  }
  const Key key = sides(keys_);
  EXPECT_TRUE(rows_of(asof_join({&key, 1}, sides(times_), {})) == wanted);
}

TEST_P(Sized, AFilterKeepsTheTrueRows) {
  Cells<bool> flags = {true};
  Cells<int64_t> all;
  Cells<int64_t> kept;
  for (const auto& key : keys_) {
    flags.push_back(key ? std::optional(*key % 2 == 0) : std::nullopt);
    all.emplace_back(all.size());
    if (flags.back() == true) kept.push_back(all.back());
  }
  const Filter filter(array_of<arrow::BooleanBuilder>(flags)->Slice(1));
  EXPECT_TRUE(filter.apply(column_of(all))->Equals(column_of(kept)));
  EXPECT_TRUE(filter.positions()->Equals(array_of<arrow::Int64Builder>(kept)));
}

RC_GTEST_PROP(Ordering, SortsTextByItsBytes, (bool descending)) {
  const auto texts = *rc::gen::container<std::vector<std::string>>(
      rc::gen::scale(0.05, text_from({"a", "b", std::string(1, '\0'), "\xC3\xA9", "eleven byte"})));
  Rows sorted(texts.size());
  std::iota(sorted.begin(), sorted.end(), 0);
  std::ranges::stable_sort(sorted, [&](uint32_t a, uint32_t b) {
    return descending ? texts[b] < texts[a] : texts[a] < texts[b];
  });
  arrow::LargeStringBuilder builder;
  RC_ASSERT(builder.AppendValues(texts).ok());
  const SortKey key{builder.Finish().ValueOrDie(), descending};
  RC_ASSERT(rows_of(order_rows(Groups(texts.size()), {&key, 1}).rows()) == sorted);
}

}  // namespace
}  // namespace tidemill::expr
