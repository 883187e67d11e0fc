#include <arrow/chunked_array.h>

#include "expr/evaluator.h"
#include "expr/passes.h"
#include "expr/summaries.h"
#include "expr/take.h"

namespace tidemill::expr {
namespace {

template <class Summary>
Array results_of(const Values<Summary>& summaries) {
  const ResultOf<Summary> result(summaries.size());
  for_each_block(summaries.size(), [&](size_t first, size_t end) {
    for (size_t group = first; group < end; ++group) result.put(group, summaries[group]);
  });
  return result.finish();
}

template <template <class> class Summary>
Array aggregate(const Expression& call, Evaluator& evaluator) {
  return with_numbers(call, evaluator.rows(call.args[0]), [&]<class T>(const Numbers<T> numbers) {
    return results_of(
        reduce<Summary<T>>(evaluator.groups(), [numbers](Summary<T>& summary, size_t row) {
          if (numbers.has(row)) summary.add(numbers.values[row]);
        }));
  });
}

Array size(const Expression& /*call*/, Evaluator& evaluator) {
  return results_of(
      reduce<Count<int>>(evaluator.groups(), [](Count<int>& count, size_t) { count.add(0); }));
}

template <class Pick>
Array pick_rows(const Array& values, const Ordering& ordering, Pick pick) {
  const Values<uint32_t> rows(ordering.starts.size() - 1);
  ordering.for_each_group([&](size_t first, size_t end) {
    for (size_t group = first; group < end; ++group) rows[group] = pick(ordering.of(group));
  });
  return take_rows(values, {rows.data(), rows.size()});
}

Type check_any_extreme(Expression& call) { return expect_ordered(call, call.args[0]); }

template <bool kLeast>
Array extreme(const Expression& call, Evaluator& evaluator) {
  if (call.kind() != Kind::kText) {
    return kLeast ? aggregate<Min>(call, evaluator) : aggregate<Max>(call, evaluator);
  }
  return pick_rows(
      evaluator.rows(call.args[0]), evaluator.ordering(&call.args[0], !kLeast),
      [](std::span<const Item> items) { return items.empty() ? kNoRow : items.front().row; });
}

Type check_nth(Expression& call) {
  call.option<int64_t>("index");
  return call.args[0].type;
}

Array nth(const Expression& call, Evaluator& evaluator) {
  const auto index = call.option<int64_t>("index");
  const Array values = evaluator.rows(call.args[0]);
  if (index == 0) return take_rows(values, evaluator.groups().firsts);
  if (index == -1) {
    const Values<LastRow> lasts =
        reduce<LastRow>(evaluator.groups(), [](LastRow& last, size_t row) { last.row = row; });
    return take_rows(values, {&lasts.data()->row, lasts.size()});
  }
  return pick_rows(values, evaluator.ordering(), [&](std::span<const Item> items) {
    const size_t at = index < 0 ? index + std::ssize(items) : index;
    return at < items.size() ? items[at].row : kNoRow;
  });
}

Type check_quantile(Expression& call) {
  const auto share = call.option<double>("q");
  if (!(share >= 0 && share <= 1)) fail("a quantile is from 0 to 1, and not {}", share);
  return check_mean(call);
}

// Interpolates between the two nearest values.
Array quantile(const Expression& call, Evaluator& evaluator) {
  const auto share = call.option<double>("q");
  const Array array = evaluator.rows(call.args[0]);
  const double* const values = Numbers<double>(*array).values;
  const Ordering& ordering = evaluator.ordering(&call.args[0]);
  const Result<double> result(evaluator.groups().count());
  ordering.for_each_group([&](size_t first, size_t end) {
    for (size_t group = first; group < end; ++group) {
      const std::span<const Item> items = ordering.of(group);
      const auto count =
          std::ranges::partition_point(items, std::not_fn(&Item::is_null)) - items.begin();
      if (count == 0) {
        result.set(group, 0, false);
        continue;
      }
      const double place = share * static_cast<double>(count - 1);
      const double low = values[items[static_cast<size_t>(place)].row];
      const double high = values[items[static_cast<size_t>(std::ceil(place))].row];
      result.set(group, low == high ? low : low + (high - low) * (place - std::floor(place)));
    }
  });
  return result.finish(call.type);
}

Type check_distinct(Expression& call) {
  expect_ordered(call, call.args[0]);
  return arrow::int64();
}

Array count_distinct(const Expression& call, Evaluator& evaluator) {
  const Array values = nan_to_null(evaluator.sort_values(call.args[0])).make_array();
  const Groups& groups = evaluator.groups();
  const Groups pairs = regroup(groups, {std::make_shared<arrow::ChunkedArray>(values)});
  const Values<Count<int>> counts = fresh_states<Count<int>>(groups.count());
  const Presence presence(*values);
  for (const uint32_t row : pairs.firsts) counts[groups.of(row)].count += presence.has(row) ? 1 : 0;
  return results_of(counts);
}

}  // namespace

// Only whether there is a value matters, so anything else is counted as a flag.
Type check_count(Expression& call) {
  Expression& arg = call.args[0];
  if (arg.kind() == Kind::kNull) arg.convert_to(arrow::int64());
  if (arg.kind() == Kind::kText || arg.kind() == Kind::kOther) {
    Expression marks{
        .function = &function_named("presence"), .type = arrow::boolean(), .level = arg.level};
    marks.args.push_back(std::move(arg));
    arg = std::move(marks);
  }
  return arrow::int64();
}

Type check_sum(Expression& call) {
  return call.args[0].kind() == Kind::kDuration ? call.args[0].type
                                                : expect_number(call, call.args[0]);
}

Type check_mean(Expression& call) {
  expect_number(call, call.args[0]);
  call.args[0].convert_to(arrow::float64());
  return arrow::float64();
}

Type check_extreme(Expression& call) {
  return expect(
      call, call.args[0],
      {Kind::kInt, Kind::kFloat, Kind::kBool, Kind::kDate, Kind::kTimestamp, Kind::kDuration});
}

std::vector<Function> aggregate_functions() {
  const auto presence = [](const Expression&, const Args& args) {
    return call("true_unless_null", args);
  };
  return {{"presence", 1, 1, [](Expression&) { return arrow::boolean(); }, presence},
          {"size", 0, 0, [](Expression&) { return arrow::int64(); }, nullptr, size},
          {"count", 1, 1, check_count, nullptr, aggregate<Count>},
          {"sum", 1, 1, check_sum, nullptr, aggregate<Sum>},
          {"mean", 1, 1, check_mean, nullptr, aggregate<Mean>},
          {"var", 1, 1, check_mean, nullptr, aggregate<Variance>},
          {"min", 1, 1, check_any_extreme, nullptr, extreme<true>},
          {"max", 1, 1, check_any_extreme, nullptr, extreme<false>},
          {"nth", 1, 1, check_nth, nullptr, nth},
          {"quantile", 1, 1, check_quantile, nullptr, quantile},
          {"count_distinct", 1, 1, check_distinct, nullptr, count_distinct}};
}

}  // namespace tidemill::expr
