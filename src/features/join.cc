#include "features/join.h"

#include <arrow/array.h>
#include <arrow/array/util.h>
#include <arrow/scalar.h>
#include <arrow/table.h>
#include <xxhash.h>

#include "base/waves.h"
#include "expr/kernels.h"
#include "expr/take.h"
#include "expr/tasks.h"
#include "features/point_in_time.h"

namespace tidemill::features {
namespace {

using expr::kNoRow;

Table joined(const Table& first, const Table& second) {
  return unwrap(arrow::ConcatenateTables({first, second}), "history");
}

// The rows that answer any question or are `used` anyway, in their order.
Table answering(const Table& history, const Answers& answers, std::vector<bool> used = {}) {
  used.resize(history->num_rows());
  for (const auto& rows : {answers.latest, answers.known}) {
    for (const uint32_t row : std::span(rows.data(), rows.size())) {
      if (row != kNoRow) used[row] = true;
    }
  }
  std::vector<uint32_t> places;
  for (uint32_t row = 0; row < used.size(); ++row) {
    if (used[row]) places.push_back(row);
  }
  return table_of({take(*one_batch(history), places)});
}

// Times that cut a part of both shelves into stretches that about fit.
std::vector<int64_t> time_cuts(const Shelf& questions, const Shelf& history, size_t part,
                               int column) {
  constexpr int64_t kSampleEvery = 512;
  std::vector<int64_t> sample;
  for (const Shelf* const shelf : {&questions, &history}) {
    shelf->read(part, [&](const Table& rows) {
      for (const expr::Array& chunk : rows->column(column)->chunks()) {
        const expr::Numbers<int64_t> times(*chunk);
        for (int64_t row = 0; row < chunk->length(); row += kSampleEvery) {
          if (times.has(row)) sample.push_back(times.values[row]);
        }
      }
    });
  }
  std::ranges::sort(sample);
  const size_t count = (questions.bytes(part) + history.bytes(part)) / history.limit() + 1;
  std::vector<int64_t> cuts;
  for (size_t cut = 1; cut < count && !sample.empty(); ++cut) {
    cuts.push_back(sample[cut * sample.size() / count]);
  }
  return cuts;
}

}  // namespace

Shelf::Deal by_key(int keys, uint32_t part_count) {
  return [keys, part_count](const arrow::RecordBatch& rows, std::span<uint32_t> parts) {
    const uint64_t seed = uint64_t{part_count} << 32;
    for (int key = 0; key < keys; ++key) {
      expr::Array values = rows.column(key);
      const bool is_text = arrow::is_large_binary_like(values->type_id());
      // Adding zero turns -0 into 0.
      if (arrow::is_floating(values->type_id())) {
        values = expr::call("add", {values, arrow::Datum(0.0)}).make_array();
      }
      if (!is_text && !expr::in_words(values->type())) {
        values = expr::convert(values, arrow::int64()).make_array();
      }
      const expr::Presence presence(*values);
      for (size_t row = 0; row < parts.size(); ++row) {
        if (!presence.has(row)) continue;
        const std::string_view bytes =
            is_text
                ? static_cast<const arrow::LargeBinaryArray&>(*values).GetView(row)
                : std::string_view(
                      reinterpret_cast<const char*>(values->data()->GetValues<int64_t>(1) + row),
                      8);
        parts[row] =
            XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed | parts[row]) % part_count;
      }
    }
  };
}

Join::Join(const FeatureSet& set, const History& history, bool as_known, Shelf& found)
    : windows_(history.windows()),
      keys_(static_cast<int>(set.entities.size())),
      max_age_(set.max_age > 0 ? 1000 * set.max_age : UINT64_MAX),
      as_known_(as_known),
      nothing_(table_of({history.no_rows()})),
      found_(found) {}

void Join::run(Shelf& questions, Shelf& history, Progress& progress) {
  const bool in_parts = questions.has_spilled() || history.has_spilled();
  if (in_parts) {
    for (Shelf* const shelf : {&questions, &history, &found_}) shelf->spill();
  }
  for (size_t part = 0; part < (in_parts ? kKeyParts : 1); ++part) {
    run_part(questions, history, part);
    progress.update(matches.matched, static_cast<double>(part + 1) / kKeyParts, "");
  }
  if (found_.has_spilled()) found_.spill();
}

void Join::run_part(const Shelf& questions, const Shelf& history, size_t part) {
  if (!windows_.list.empty()) {
    run_windows(questions, history, part);
    return;
  }
  if (questions.bytes(part) > 2 * questions.limit() && history.bytes(part) > 2 * history.limit()) {
    run_by_time(questions, history, part);
    return;
  }
  questions.read(part, [&](const Table& some) { answer_all(some, nothing_, history, part); });
}

// A window needs all of its entity's events at once.
void Join::run_windows(const Shelf& questions, const Shelf& history, size_t part) {
  Table events = nothing_;
  history.read(part, [&](const Table& more) { events = joined(events, more); });
  questions.read(part, [&](const Table& some) {
    found_.add(
        with_column(answer_windows(windows_, *some, *events, keys_, as_known_, matches), "",
                    expr::read_rows(some->columns().back(), 0, some->num_rows(), arrow::int64())));
  });
}

// For a key with a large share of the rows, whose history each piece of questions would read anew.
void Join::run_by_time(const Shelf& questions, const Shelf& history, size_t part) {
  const std::vector<int64_t> cuts = time_cuts(questions, history, part, keys_);
  const auto by_time = [&](const arrow::RecordBatch& rows, std::span<uint32_t> parts) {
    const expr::Array column = rows.column(keys_);
    const expr::Numbers<int64_t> times(*column);
    for (size_t row = 0; row < parts.size(); ++row) {
      if (times.has(row)) {
        parts[row] = std::ranges::upper_bound(cuts, times.values[row]) - cuts.begin();
      }
    }
  };
  Shelf asked(cuts.size() + 1, questions.limit(), by_time);
  Shelf happened(cuts.size() + 1, history.limit(), by_time);
  questions.read(part, [&](const Table& rows) { asked.add(one_batch(rows)); });
  asked.spill();
  history.read(part, [&](const Table& rows) { happened.add(one_batch(rows)); });
  happened.spill();
  Table carried = nothing_;
  for (size_t stretch = 0; stretch <= cuts.size(); ++stretch) {
    asked.read(stretch, [&](const Table& some) { answer_all(some, carried, happened, stretch); });
    if (stretch == cuts.size()) break;
    happened.read(stretch, [&](const Table& more) {
      carried = outliving(joined(carried, more), cuts[stretch]);
    });
  }
}

Table Join::outliving(const Table& history, int64_t time) const {
  const Rows rows = one_batch(history);
  const expr::Array created_column = rows->column(keys_ + 1);
  const expr::Numbers<int64_t> created(*created_column);
  std::vector<bool> not_yet_known(rows->num_rows());
  for (int64_t row = 0; row < rows->num_rows(); ++row) {
    not_yet_known[row] = created.has(row) && created.values[row] > time;
  }
  const expr::Array then =
      unwrap(arrow::MakeArrayFromScalar(arrow::Int64Scalar(time), rows->num_rows()), "a time");
  const Table questions = table_of({with_column(columns_of(*rows, 0, keys_), "", then)});
  const Table whole = table_of({rows});
  return answering(whole, answer(*questions, *whole, keys_, max_age_), std::move(not_yet_known));
}

void Join::answer_all(const Table& questions, Table candidates, const Shelf& history, size_t part) {
  // If a part does not fit, only the best rows so far are kept for the rest of it.
  bool is_first = true;
  history.read(part, [&](const Table& more) {
    if (!std::exchange(is_first, false)) {
      candidates = answering(candidates, answer(*questions, *candidates, keys_, max_age_));
    }
    candidates = joined(candidates, more);
  });
  const Answers answers = answer(*questions, *candidates, keys_, max_age_);
  const expr::Values<uint32_t>& rows = as_known_ ? answers.known : answers.latest;
  for (size_t row = 0; row < rows.size(); ++row) {
    matches.matched += rows[row] != kNoRow ? 1 : 0;
    matches.hidden += rows[row] != answers.latest[row] ? 1 : 0;
  }
  const Table features = columns_of(*candidates, keys_ + 3, candidates->num_columns());
  std::vector<expr::Taker> takers(features->num_columns());
  expr::for_each_task(takers.size(),
                      [&](size_t i) { takers[i] = expr::taker_of(features->columns()[i]); });
  const expr::Column& numbers = questions->columns().back();
  // In blocks, since many questions may have one large answer.
  const size_t blocks = (rows.size() + expr::kBlockRows - 1) / expr::kBlockRows;
  in_waves(blocks, [&](size_t block) {
    const size_t first = block * expr::kBlockRows;
    const size_t count = std::min(expr::kBlockRows, rows.size() - first);
    arrow::ArrayVector columns;
    columns.reserve(takers.size());
    for (const expr::Taker& taker : takers) columns.push_back(taker({&rows[first], count}));
    return [this, taken = with_column(arrow::RecordBatch::Make(features->schema(), count, columns),
                                      "", expr::read_rows(numbers, first, count, arrow::int64()))] {
      found_.add(taken);
    };
  });
}

}  // namespace tidemill::features
