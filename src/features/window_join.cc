#include "features/window_join.h"

#include <arrow/array.h>
#include <arrow/table.h>

#include <deque>
#include <mutex>

#include "expr/kernels.h"
#include "expr/ordering.h"
#include "expr/take.h"
#include "features/sweep.h"

namespace tidemill::features {
namespace {

using expr::Array;
using expr::kNoRow;

class Input {
 public:
  Input(Array given, const Array& counts, ValueType type)
      : values(std::move(given)), counts_(counts->data()), is_real_(type.is_real()) {
    if (!type.is_list && type.item >= ValueType::Item::kInt32 && type != kTime) {
      numbers_ = expr::convert(values, is_real_ ? arrow::float64() : arrow::int64()).make_array();
    }
  }

  void measure(std::span<const expr::Item> events, std::vector<Measure>& measures) const {
    measures.resize(events.size());
    for (size_t i = 0; i < events.size(); ++i) {
      const uint32_t row = events[i].row;
      measures[i] = {counts_.Value(row)};
      if (numbers_ && is_real_) measures[i].real = numbers_->data()->GetValues<double>(1)[row];
      if (numbers_ && !is_real_) measures[i].integer = numbers_->data()->GetValues<int64_t>(1)[row];
    }
  }

  Array values;

 private:
  arrow::BooleanArray counts_;
  bool is_real_;
  Array numbers_;
};

// One window's column, which threads fill in any order.
class Output {
 public:
  Output(const Window& window, size_t rows)
      : window_(window),
        rows_(rows),
        integers_(window.is_total() && !window.field.type.is_real() ? rows : 0),
        reals_(window.is_total() && window.field.type.is_real() ? rows : 0),
        holders_(window.is_total() ? 0 : rows * window.most) {}

  void set(size_t row, const Sweep& sweep, std::span<const expr::Item> events) const {
    if (window_.is_total()) {
      const Measure number = sweep.number();
      window_.field.type.is_real() ? reals_.set(row, number.real, number.counts)
                                   : integers_.set(row, number.integer, number.counts);
      return;
    }
    const std::span<const uint32_t> holders = sweep.holders();
    for (size_t i = 0; i < window_.most; ++i) {
      holders_[row * window_.most + i] = i < holders.size() ? events[holders[i]].row : kNoRow;
    }
  }

  Array finish(const Array& values) const {
    const expr::Type type = window_.field.type.arrow();
    if (window_.is_total()) {
      return window_.field.type.is_real() ? reals_.finish(type) : integers_.finish(type);
    }
    if (window_.function != Window::Function::kTail) {
      return expr::take_rows(values, {holders_.data(), rows_});
    }
    const expr::Values<int32_t> offsets(rows_ + 1);
    size_t kept = offsets[0] = 0;
    for (size_t row = 0; row < rows_; ++row) {
      for (const uint32_t holder : std::span(&holders_[row * window_.most], window_.most)) {
        if (holder != kNoRow) holders_[kept++] = holder;
      }
      if (kept > INT32_MAX) fail("{} has too many values; lower max_memory", window_.field.name);
      offsets[row + 1] = static_cast<int32_t>(kept);
    }
    return std::make_shared<arrow::ListArray>(type, rows_, offsets.buffer(),
                                              expr::take_rows(values, {holders_.data(), kept}));
  }

 private:
  const Window& window_;
  size_t rows_;
  expr::Result<int64_t> integers_;
  expr::Result<double> reals_;
  expr::Values<uint32_t> holders_;
};

// Counts the events that any of the windows may see.
Window widest(const Windows& windows) {
  Window counter{.length = 1, .includes_now = windows.list[0].includes_now};
  for (const Window& window : windows.list) {
    if (counter.length > 0 && (window.length == 0 || window.length > counter.length)) {
      counter.length = window.length;
    }
  }
  return counter;
}

}  // namespace

Rows answer_windows(const Windows& windows, const arrow::Table& questions,
                    const arrow::Table& history, int keys, bool as_known, Matches& matches) {
  const size_t count = questions.num_rows();
  std::vector<expr::Key> both(keys);
  for (int key = 0; key < keys; ++key) both[key] = {questions.column(key), history.column(key)};
  const expr::Groups groups = expr::group_rows(count + history.num_rows(), both);
  const expr::SortKey asked{expr::combined(questions.column(keys))};
  const std::array<expr::SortKey, 3> stamps = {{{expr::combined(history.column(keys))},
                                                {expr::combined(history.column(keys + 1))},
                                                {expr::combined(history.column(keys + 2))}}};
  const expr::Ordering left = expr::order_rows(groups.part(0, count), {&asked, 1});
  const expr::Ordering right = expr::order_rows(groups.part(count, history.num_rows()), stamps);
  const expr::Numbers<int64_t> times(*stamps[0].values);
  const expr::Numbers<int64_t> created(*stamps[1].values);

  std::deque<Input> inputs;
  for (int column = keys + 3; const WindowInput& input : windows.inputs) {
    inputs.emplace_back(expr::combined(history.column(column)),
                        expr::combined(history.column(column + 1)), input.of.type());
    column += 2;
  }
  std::vector<Output> outputs;
  outputs.reserve(windows.list.size());
  for (const Window& window : windows.list) outputs.emplace_back(window, count);
  const Window counter = widest(windows);

  std::mutex mutex;
  left.for_each_group([&](size_t first, size_t end) {
    std::vector<Stamp> own;
    std::vector<std::vector<Measure>> measures(inputs.size());
    std::vector<Measure> all;
    Sweep sweep;
    Sweep with_late;
    Matches found;
    for (size_t group = first; group < end; ++group) {
      if (left.of(group).empty()) continue;
      std::span<const expr::Item> events =
          groups.has_null[group] != 0 ? std::span<const expr::Item>() : right.of(group);
      while (!events.empty() && !times.has(events.back().row)) {
        events = events.first(events.size() - 1);
      }
      own.clear();
      for (const expr::Item& event : events) {
        const int64_t time = times.values[event.row];
        own.push_back({time, created.has(event.row) ? created.values[event.row] : time});
      }
      for (size_t i = 0; i < inputs.size(); ++i) inputs[i].measure(events, measures[i]);
      for (size_t w = 0; w < outputs.size(); ++w) {
        const Window& window = windows.list[w];
        sweep.start(window, own, measures[window.input], as_known);
        for (const expr::Item& question : left.of(group)) {
          // Those without a time come last, and see no event.
          question.is_null() ? sweep.start(window, {}, {}, as_known)
                             : sweep.move_to(question.integer());
          outputs[w].set(question.row, sweep, events);
        }
      }
      all.assign(own.size(), {true});
      sweep.start(counter, own, all, as_known);
      with_late.start(counter, own, all, false);
      for (const expr::Item& question : left.of(group)) {
        if (question.is_null()) break;
        sweep.move_to(question.integer());
        with_late.move_to(question.integer());
        found.matched += sweep.total().count() > 0 ? 1 : 0;
        found.hidden += sweep.total().count() < with_late.total().count() ? 1 : 0;
      }
    }
    const std::scoped_lock lock(mutex);
    matches.matched += found.matched;
    matches.hidden += found.hidden;
  });

  std::vector<Field> fields;
  arrow::ArrayVector columns;
  for (size_t w = 0; w < outputs.size(); ++w) {
    fields.push_back(windows.list[w].field);
    columns.push_back(outputs[w].finish(inputs[windows.list[w].input].values));
  }
  return arrow::RecordBatch::Make(schema_of(fields), static_cast<int64_t>(count), columns);
}

}  // namespace tidemill::features
