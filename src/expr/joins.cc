#include "expr/joins.h"

#include <arrow/chunked_array.h>
#include <arrow/type.h>

#include <numeric>

#include "base/error.h"
#include "expr/ordering.h"
#include "expr/tasks.h"

namespace tidemill::expr {
namespace {

constexpr size_t kAhead = 24;

// The right rows that a group matches.
struct Matches {
  uint32_t count;
  // The one row, or the place of the first in the Ordering.
  uint32_t first;
};

std::vector<uint32_t> unmatched_rows(const Groups& both, size_t left_rows) {
  std::vector<uint32_t> rows;
  for (size_t row = left_rows; row < both.rows; ++row) {
    const uint32_t group = both.of(row);
    if (both.firsts[group] >= left_rows || both.has_null[group] != 0) {
      rows.push_back(row - left_rows);
    }
  }
  return rows;
}

}  // namespace

JoinKind join_kind_named(std::string_view name) {
  constexpr std::array<std::string_view, 6> kNames = {"inner", "left", "right",
                                                      "full",  "semi", "anti"};
  const auto* const found = std::ranges::find(kNames, name);
  if (found == kNames.end()) fail("there is no {} join", name);
  return static_cast<JoinKind>(found - kNames.begin());
}

JoinedRows join(std::span<const Key> keys, JoinKind kind) {
  if (keys.empty()) fail("a join needs a key");
  const size_t left_rows = keys[0].front()->length();
  const size_t right_rows = keys[0].back()->length();
  const Groups both = group_rows(left_rows + right_rows, keys);
  const Ordering right = order_rows(both.part(left_rows, right_rows), {});
  const bool filters = kind == JoinKind::kSemi || kind == JoinKind::kAnti;
  const uint32_t least = kind == JoinKind::kLeft || kind == JoinKind::kFull ? 1 : 0;
  const Values<Matches> matches(both.count());
  for_each_block(both.count(), [&](size_t first, size_t end) {
    for (size_t group = first; group < end; ++group) {
      uint32_t count = both.has_null[group] != 0 ? 0 : right.of(group).size();
      const uint32_t only = count > 0 ? right.of(group).front().row : kNoRow;
      if (filters) count = (count > 0) == (kind == JoinKind::kSemi) ? 1 : 0;
      matches[group] = {std::max(count, least), count > 1 ? right.starts[group] : only};
    }
  });
  const auto for_each_left_row = [&](size_t first, size_t end, auto visit) {
    for (size_t row = first; row < end; ++row) {
      __builtin_prefetch(&matches[both.of(std::min(row + kAhead, end - 1))]);
      visit(static_cast<uint32_t>(row), matches[both.of(row)]);
    }
  };

  std::vector<uint64_t> starts(left_rows / kBlockRows + 2);
  std::atomic<bool> each_once = true;
  for_each_block(left_rows, [&](size_t first, size_t end) {
    uint64_t total = 0;
    uint32_t others = 0;
    for_each_left_row(first, end, [&](uint32_t, Matches found) {
      total += found.count;
      others |= found.count ^ 1;
    });
    starts[first / kBlockRows + 1] = total;
    if (others != 0) each_once = false;
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  const bool keeps_right = kind == JoinKind::kRight || kind == JoinKind::kFull;
  const std::vector<uint32_t> rest =
      keeps_right ? unmatched_rows(both, left_rows) : std::vector<uint32_t>();
  check_row_count(starts.back() + rest.size());

  const Values<uint32_t> lefts(starts.back() + rest.size());
  const Values<uint32_t> rights(lefts.size());
  for_each_block(left_rows, [&](size_t first, size_t end) {
    size_t out = starts[first / kBlockRows];
    const size_t last = starts[first / kBlockRows + 1];
    for_each_left_row(first, end, [&](uint32_t row, Matches found) {
      if (found.count <= 1 && out < last) {
        lefts[out] = row;
        rights[out] = found.first;
        out += found.count;
        return;
      }
      for (uint32_t i = 0; i < found.count; ++i, ++out) {
        lefts[out] = row;
        rights[out] = right.items[found.first + i].row;
      }
    });
  });
  std::fill_n(lefts.data() + starts.back(), rest.size(), kNoRow);
  std::ranges::copy(rest, rights.data() + starts.back());
  return {each_once && rest.empty() ? nullptr : row_number_array(lefts),
          filters ? nullptr : row_number_array(rights)};
}

int64_t in_unit_of(const Type& type, int64_t amount, bool round_up) {
  constexpr std::array<int64_t, 4> kNanoseconds = {1'000'000'000, 1'000'000, 1000, 1};
  if (kind_of(type) == Kind::kInt) return amount;
  const int64_t unit =
      kind_of(type) == Kind::kDate
          ? 86'400 * kNanoseconds[0]
          : kNanoseconds.at(static_cast<const arrow::TimestampType&>(*type).unit());
  const __int128_t units = (__int128_t{amount} * 1000 + (round_up ? unit - 1 : 0)) / unit;
  return static_cast<int64_t>(std::min<__int128_t>(units, INT64_MAX));
}

Array asof_join(std::span<const Key> keys, const Key& times, const AsOf& options) {
  const Type type = key_type(times);
  if (kind_of(type) != Kind::kInt && kind_of(type) != Kind::kDate &&
      kind_of(type) != Kind::kTimestamp) {
    fail("an as-of join goes by times, dates or integers, and not by {}", type_name(type));
  }
  if (options.tolerance && options.tolerance_is_duration == (kind_of(type) == Kind::kInt)) {
    fail("the tolerance must be a duration for times, and an integer for integers");
  }
  if (options.tolerance.value_or(0) < 0) fail("a tolerance cannot be negative");
  const uint64_t tolerance = options.tolerance ? in_unit_of(type, *options.tolerance) : UINT64_MAX;
  const size_t left_rows = times.front()->length();
  const Groups both = group_rows(left_rows + times.back()->length(), keys);
  const auto ordered = [&](const Column& column, size_t first) {
    const SortKey key{read_rows(column, 0, column->length(), type)};
    return order_rows(both.part(first, column->length()), {&key, 1});
  };
  const Ordering left = ordered(times.front(), 0);
  const Ordering right = ordered(times.back(), left_rows);

  // Blocks of left items, so that a key with many rows is shared among the cores too.
  const Values<uint32_t> found(left_rows);
  for_each_block(left_rows, [&](size_t at, size_t end) {
    for (size_t group = std::ranges::upper_bound(left.starts, at) - left.starts.begin() - 1;
         at < end; ++group) {
      const std::span<const Item> candidates =
          right.of(group).first(both.has_null[group] != 0 ? 0 : right.of(group).size());
      const auto is_earlier = [&](const Item& item) {
        const uint64_t time = left.items[at].high;
        return !item.is_null() && (options.strict ? item.high < time : item.high <= time);
      };
      auto next = at == left.starts[group] ? candidates.begin()
                                           : std::ranges::partition_point(candidates, is_earlier);
      for (; at < std::min<size_t>(end, left.starts[group + 1]); ++at) {
        __builtin_prefetch(&found[left.items[std::min(at + kAhead, end - 1)].row], 1);
        while (next != candidates.end() && is_earlier(*next)) ++next;
        const Item& item = left.items[at];
        const bool matched =
            next != candidates.begin() && !item.is_null() && item.high - next[-1].high <= tolerance;
        found[item.row] = matched ? next[-1].row : kNoRow;
      }
    }
  });
  return row_number_array(found);
}

}  // namespace tidemill::expr
