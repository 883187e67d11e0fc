#include "base/text.h"
#include "expr/evaluator.h"
#include "expr/passes.h"
#include "expr/summaries.h"
#include "expr/take.h"

namespace tidemill::expr {
namespace {

template <template <class> class Summary>
Array cumulative(const Expression& call, Evaluator& evaluator) {
  return with_numbers(call, evaluator.rows(call.args[0]), [&]<class T>(const Numbers<T> numbers) {
    const ResultOf<Summary<T>> result(evaluator.groups().rows);
    const auto add = [numbers](Summary<T>& summary, size_t row) {
      if (numbers.has(row)) summary.add(numbers.values[row]);
    };
    scan<Summary<T>>(evaluator.groups(), add, [=](Summary<T>& summary, size_t row) {
      add(summary, row);
      result.put(row, summary, numbers.has(row));
    });
    return result.finish();
  });
}

Array row_number(const Expression& /*call*/, Evaluator& evaluator) {
  const ResultOf<Count<int>> result(evaluator.groups().rows);
  scan<Count<int>>(
      evaluator.groups(), [](Count<int>& count, size_t) { count.add(0); },
      [result](Count<int>& count, size_t row) {
        count.add(0);
        result.put(row, count);
      });
  return result.finish();
}

Array fill_forward(const Expression& call, Evaluator& evaluator) {
  const Array values = nan_to_null(evaluator.rows(call.args[0])).make_array();
  const Values<uint32_t> sources(values->length());
  const auto add = [presence = Presence(*values)](LastRow& last, size_t row) {
    last.row = presence.has(row) ? row : last.row;
  };
  scan<LastRow>(evaluator.groups(), add, [add, out = sources.data()](LastRow& last, size_t row) {
    add(last, row);
    out[row] = last.row;
  });
  return take_rows(values, {sources.data(), sources.size()});
}

Type check_shift(Expression& call) {
  if (std::abs(call.option<double>("by")) > INT32_MAX) fail("a shift is too far");
  return call.args[0].type;
}

Array shift(const Expression& call, Evaluator& evaluator) {
  const auto by = call.option<int64_t>("by");
  const Groups& groups = evaluator.groups();
  const Values<uint32_t> sources(groups.rows);
  uint32_t* const out = sources.data();
  if (!groups.has_keys()) {
    for_each_block(groups.rows, [&](size_t first, size_t end) {
      for (size_t row = first; row < end; ++row) {
        out[row] = row - by < groups.rows ? row - by : kNoRow;
      }
    });
  } else if (by == 1) {
    scan<LastRow>(
        groups, [](LastRow& last, size_t row) { last.row = row; },
        [out](LastRow& last, size_t row) { out[row] = std::exchange(last.row, row); });
  } else {
    const Ordering& ordering = evaluator.ordering();
    ordering.for_each_group([&](size_t first, size_t end) {
      for (size_t group = first; group < end; ++group) {
        const std::span<const Item> items = ordering.of(group);
        for (size_t i = 0; i < items.size(); ++i) {
          out[items[i].row] = i - by < items.size() ? items[i - by].row : kNoRow;
        }
      }
    });
  }
  return take_rows(evaluator.rows(call.args[0]), {out, sources.size()});
}

enum Ties : uint8_t { kMin, kMax, kDense, kFirst };

Ties ties_of(const Expression& call) {
  constexpr std::array<std::string_view, 4> kNames = {"min", "max", "dense", "first"};
  const auto name = call.option<std::string>("ties");
  const auto* const found = std::ranges::find(kNames, name);
  if (found == kNames.end()) fail("rank has no method {}", quote(name));
  return static_cast<Ties>(found - kNames.begin());
}

Type check_rank(Expression& call) {
  ties_of(call);
  call.option<bool>("descending");
  expect_ordered(call, call.args[0]);
  return arrow::int64();
}

Array rank(const Expression& call, Evaluator& evaluator) {
  const Ties ties = ties_of(call);
  const Ordering& ordering =
      evaluator.ordering(&call.args[0], call.option<bool>("descending"), true);
  const Result<int64_t> result(ordering.items.size());
  ordering.for_each_group([&](size_t first_group, size_t end_group) {
    for (size_t group = first_group; group < end_group; ++group) {
      const size_t start = ordering.starts[group];
      const size_t size = ordering.of(group).size();
      for (size_t first = 0, end = 0, run = 1; first < size; first = end, ++run) {
        for (end = first + 1; end < size && ordering.tied[start + end] != 0;) ++end;
        for (size_t i = first; i < end; ++i) {
          result.prefetch(ordering.items[std::min(start + i + 24, ordering.items.size() - 1)].row);
          const Item& item = ordering.items[start + i];
          result.set(item.row, std::array{first + 1, end, run, i + 1}[ties], !item.is_null());
        }
      }
    }
  });
  return result.finish(call.type);
}

}  // namespace

std::vector<Function> order_functions() {
  const auto same_type = [](Expression& call) {
    if (call.args[0].kind() == Kind::kNull) call.args[0].convert_to(arrow::int64());
    return call.args[0].type;
  };
  return {{"row_number", 0, 0, [](Expression&) { return arrow::int64(); }, nullptr, nullptr,
           row_number},
          {"cumsum", 1, 1, check_sum, nullptr, nullptr, cumulative<Sum>},
          {"cummean", 1, 1, check_mean, nullptr, nullptr, cumulative<Mean>},
          {"cummin", 1, 1, check_extreme, nullptr, nullptr, cumulative<Min>},
          {"cummax", 1, 1, check_extreme, nullptr, nullptr, cumulative<Max>},
          {"ffill", 1, 1, same_type, nullptr, nullptr, fill_forward},
          {"shift", 1, 1, check_shift, nullptr, nullptr, shift},
          {"rank", 1, 1, check_rank, nullptr, nullptr, rank}};
}

}  // namespace tidemill::expr
