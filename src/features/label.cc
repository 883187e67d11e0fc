#include "features/label.h"

#include <arrow/array.h>
#include <arrow/compute/api_scalar.h>
#include <arrow/table.h>

#include <mutex>
#include <nlohmann/json.hpp>

#include "base/parallel.h"
#include "base/text.h"
#include "expr/kernels.h"
#include "expr/ordering.h"
#include "expr/tasks.h"
#include "features/validator.h"
#include "io/scan.h"

namespace tidemill::features {
namespace {

// The keys and the time of each row, and perhaps the rows themselves.
struct Side {
  std::vector<Rows> rows;
  std::vector<Rows> keyed;
};

// pandas writes the integers of a column that has a gap as 7.0.
expr::Array plain_ids(const expr::Array& cells) {
  const arrow::compute::ReplaceSubstringOptions whole(R"(^(-?\d+)\.0+$)", R"(\1)");
  return expr::call("replace_substring_regex", {expr::call("ascii_trim_whitespace", {cells})},
                    &whole)
      .make_array();
}

Side read(const io::Dataset& data, const std::vector<std::string>& on, const std::string& time,
          bool whole, Progress& progress) {
  const Validator times({{{time, kTime, true}}});
  io::ReadOptions options{
      .expected = on, .never_empty = time, .verbatim = on, .open_structs = false};
  options.expected.push_back(time);
  if (!whole) {
    options.wanted = [names = options.expected](std::string_view name) {
      return contains_ignoring_case(names, name);
    };
  }
  Side side;
  io::scan(
      *data.open(options), available_cores(),
      [&](int /*worker*/, const io::Batch& batch, io::Turn& turn) {
        io::Batch plain = batch;
        const bool from_text = batch.origin->cells == io::Origin::Cells::kText;
        plain.rows = without_views(batch.rows, from_text);
        io::Batch timed = batch;
        Rows keyed = columns_of(*plain.rows, 0, 0);
        timed.rows = with_column(keyed, time, batch.column(time));
        for (const std::string& key : on) {
          keyed =
              with_column(keyed, key, from_text ? plain_ids(plain.column(key)) : plain.column(key));
        }
        keyed = with_column(keyed, time, times.all(timed)->column(0));
        turn.in_order([&] {
          side.keyed.push_back(keyed);
          if (whole) side.rows.push_back(plain.rows);
        });
      },
      [&](std::optional<double> fraction) { progress.update(0, fraction, ""); });
  return side;
}

struct Counts {
  int64_t repeated = 0;
  int64_t late = 0;
  int64_t orphans = 0;
};

}  // namespace

Labelled label(const io::Dataset& impressions, const io::Dataset& outcomes,
               const LabelOptions& options, Progress& progress) {
  if (options.on.empty()) fail("on must name a column");
  progress.start("Labelling");
  const Side seen = read(impressions, options.on, options.impression_time, true, progress);
  if (seen.rows.empty()) fail("{} has no rows", impressions.name);
  const Side followed = read(outcomes, options.on, options.outcome_time, false, progress);
  const Rows rows = one_batch(table_of(seen.rows));
  if (contains_ignoring_case(rows->schema()->field_names(), options.name)) {
    fail("the impressions have a column {} already; choose another name", quote(options.name));
  }
  const Table left = table_of(seen.keyed);
  const Table right = followed.keyed.empty() ? left->Slice(0, 0) : table_of(followed.keyed);
  const int keys = static_cast<int>(options.on.size());
  const auto is_text = [](const expr::Column& column) {
    return expr::kind_of(expr::working_type(column->type())) == expr::Kind::kText;
  };
  std::vector<expr::Key> both(keys);
  for (int key = 0; key < keys; ++key) {
    both[key] = {left->column(key), right->column(key)};
    // As from CSV or the event store, beside ids that are integers.
    const bool any_text = std::ranges::any_of(both[key], is_text);
    for (expr::Column& column : both[key]) {
      if (any_text && arrow::is_integer(column->type()->id())) {
        column = expr::convert(column, arrow::large_utf8()).chunked_array();
      }
    }
  }
  const size_t count = left->num_rows();
  const expr::Groups groups = expr::group_rows(count + right->num_rows(), both);
  const auto times_of = [&](const Table& table) {
    return expr::SortKey{expr::read_rows(table->column(keys), 0, table->num_rows(), kTime.arrow())};
  };
  const expr::SortKey shown_at = times_of(left);
  const expr::SortKey followed_at = times_of(right);
  const expr::Ordering shown = expr::order_rows(groups.part(0, count), {&shown_at, 1});
  const expr::Ordering after =
      expr::order_rows(groups.part(count, right->num_rows()), {&followed_at, 1});

  const int64_t window = 1000 * options.window;
  const int64_t start = options.start ? 1000 * *options.start : INT64_MIN;
  const int64_t until = 1000 * options.until;
  const expr::Values<int64_t> labels(count);
  Counts counts;
  std::mutex mutex;
  expr::for_each_block(groups.count(), [&](size_t first, size_t end) {
    Counts own;
    for (size_t group = first; group < end; ++group) {
      const bool matches = groups.has_null[group] == 0;
      const std::span<const expr::Item> causes = shown.of(group);
      const std::span<const expr::Item> effects = after.of(group);
      auto next = effects.begin();
      for (const expr::Item& impression : causes) {
        while (next != effects.end() && next->integer() < impression.integer()) ++next;
        labels[impression.row] =
            matches && next != effects.end() && next->integer() - impression.integer() <= window;
      }
      size_t before = 0;
      size_t credited = 0;
      for (const expr::Item& outcome : effects) {
        const int64_t time = outcome.integer();
        while (matches && before < causes.size() && causes[before].integer() <= time) ++before;
        const bool is_late = before > 0 && time - causes[before - 1].integer() > window;
        const bool is_repeated = std::exchange(credited, before) == before;
        if (time <= start || time > until) continue;
        if (before == 0) {
          ++own.orphans;
        } else if (is_late) {
          ++own.late;
        } else if (is_repeated) {
          ++own.repeated;
        }
      }
    }
    const std::scoped_lock lock(mutex);
    counts = {counts.repeated + own.repeated, counts.late + own.late, counts.orphans + own.orphans};
  });

  std::vector<uint32_t> closed;
  int64_t waiting = 0;
  int64_t positives = 0;
  const expr::Numbers<int64_t> times(*shown_at.values);
  for (uint32_t row = 0; row < count; ++row) {
    const int64_t closes = times.values[row] + window;
    if (closes > until) {
      ++waiting;
    } else if (closes > start) {
      positives += labels[closed.emplace_back(row)];
    }
  }
  progress.clear();
  const Rows all =
      with_column(rows, options.name, std::make_shared<arrow::Int64Array>(count, labels.buffer()));
  return {closed.size() == count ? all : take(*all, closed),
          Json{{"rows", closed.size()},
               {"positives", positives},
               {"waiting", waiting},
               {"repeated_outcomes", counts.repeated},
               {"late_outcomes", counts.late},
               {"orphan_outcomes", counts.orphans}}
              .dump()};
}

}  // namespace tidemill::features
