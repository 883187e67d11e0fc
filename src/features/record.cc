#include "features/record.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>

#include "expr/arrays.h"
#include "features/cell_bytes.h"
#include "features/online_set.h"

namespace tidemill::features {
namespace {

using State = Entry::State;
using Status = Found::Status;

// Events stay this much longer, for clocks that differ, and so that a push finds its row if that
// has come from the Delta table first.
constexpr int64_t kGrace = 60'000'000;

bool keeps_total(const Window& window) { return window.length == 0 && window.is_total(); }

}  // namespace

void Entry::put(std::string& bytes) const {
  put_number(bytes, stamp.time);
  put_number(bytes, stamp.created - stamp.time);
  put_number(bytes, stamp.arrival);
  put_number(bytes, static_cast<int64_t>(state));
  put_text(bytes, values);
}

Entry Entry::read(events::RecordReader& reader) {
  const int64_t time = reader.number();
  return {{time, time + reader.number(), reader.number()},
          static_cast<State>(reader.number()),
          reader.text()};
}

void for_each_entry(const FeatureSet& set, const arrow::RecordBatch& rows,
                    const std::function<void(std::string_view, Entry)>& each) {
  const arrow::ArrayVector& columns = rows.columns();
  const size_t keys = set.entities.size();
  const expr::Numbers<int64_t> times(*columns[keys]);
  const expr::Numbers<int64_t> created(*columns[keys + 1]);
  const expr::Numbers<int64_t> arrivals(*columns[keys + 2]);
  const std::span stored = std::span(columns).subspan(keys + 3);
  std::string key;
  std::string values;
  for (int64_t row = 0; row < rows.num_rows(); ++row) {
    const auto is_null = [row](const expr::Array& column) { return column->IsNull(row); };
    if (std::ranges::any_of(std::span(columns).first(keys + 1), is_null)) continue;
    key.clear();
    for (size_t i = 0; i < keys; ++i) {
      put_key(key, cell_at(*columns[i], row, set.entities[i].type), set.entities[i].type);
    }
    finish_key(key);
    values.clear();
    for (size_t i = 0; set.kind == FeatureSet::Kind::kRows && i < stored.size(); ++i) {
      put_value(values, *stored[i], row, set.features[i].type);
    }
    for (size_t i = 0; i < set.windows.inputs.size(); ++i) {
      static_cast<const arrow::BooleanArray&>(*stored[2 * i + 1]).Value(row)
          ? put_value(values, *stored[2 * i], row, set.windows.inputs[i].of.type())
          : put_absent(values);
    }
    const Stamp stamp = {times.values[row],
                         created.has(row) ? created.values[row] : times.values[row],
                         arrivals.has(row) ? arrivals.values[row] : 0};
    each(key, {stamp, State::kStored, values});
  }
}

void Record::load(std::string_view value) {
  horizon_ = INT64_MIN;
  entries_.clear();
  totals_.clear();
  if (value.empty()) return;
  events::RecordReader reader(unsealed(value));
  horizon_ = reader.number();
  const int64_t count = reader.number();
  entries_.reserve(std::min<size_t>(count, value.size()));
  for (int64_t i = 0; i < count; ++i) entries_.push_back(Entry::read(reader));
  if (!reader.done()) totals_.resize(set_.windows.list.size());
  for (size_t w = 0; w < totals_.size(); ++w) {
    if (keeps_total(set_.windows.list[w])) totals_[w].read(reader);
  }
}

std::string Record::bytes(int64_t now) {
  // By the data and not by the clock, so that a replay of old rows gives what it gave then.
  for (const Entry& entry : entries_) {
    horizon_ = std::max(horizon_, std::min(entry.stamp.created, now));
  }
  if (!std::ranges::is_sorted(entries_, {}, &Entry::stamp)) {
    std::ranges::stable_sort(entries_, {}, &Entry::stamp);
  }
  set_.kind == FeatureSet::Kind::kRows ? keep_newest() : fold();
  std::string value(OnlineStore::kSealBytes, '\0');
  value.reserve(64 + entries_.size() * (entries_.empty() ? 0 : 32 + entries_[0].values.size()));
  put_number(value, horizon_);
  put_number(value, std::ssize(entries_));
  for (const Entry& entry : entries_) entry.put(value);
  for (size_t w = 0; w < totals_.size(); ++w) {
    if (keeps_total(set_.windows.list[w])) totals_[w].put(value);
  }
  seal(value);
  return value;
}

// A row stays only if it is due before every row that would beat it.
void Record::keep_newest() {
  int64_t first_due = INT64_MAX;
  auto kept = entries_.end();
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    const int64_t due = std::max({entry->stamp.time, entry->stamp.created, horizon_});
    if (due >= first_due) continue;
    first_due = due;
    *--kept = *entry;
  }
  entries_.erase(entries_.begin(), kept);
}

void Record::fold() {
  size_t kept = 0;
  for (const Entry& entry : entries_) {
    Entry* const before = kept > 0 ? &entries_[kept - 1] : nullptr;
    if (before == nullptr || before->stamp != entry.stamp ||
        (before->state != State::kProvisional && entry.state != State::kProvisional)) {
      entries_[kept++] = entry;
    } else if (before->state == State::kProvisional) {
      *before = entry;
    }
  }
  entries_.resize(kept);

  const std::vector<Window>& windows = set_.windows.list;
  const int64_t settled = horizon_ - kGrace;
  const int64_t expired = settled - std::ranges::max(windows, {}, &Window::length).length;
  const auto goes = [&](const Entry& entry) {
    return entry.stamp.time < expired && entry.stamp.created < settled &&
           entry.state != State::kProvisional;
  };
  if (std::ranges::none_of(entries_, goes)) return;
  measure();
  totals_.resize(windows.size());
  std::vector<bool> held(entries_.size());
  std::vector<Measure> going;
  for (size_t w = 0; w < windows.size(); ++w) {
    if (windows[w].length > 0) continue;
    going = measures_[windows[w].input];
    for (size_t i = 0; i < entries_.size(); ++i) going[i].counts &= goes(entries_[i]);
    sweep(w, settled, going);
    totals_[w] = sweep_.total();
    for (const uint32_t holder : sweep_.holders()) held[holder] = true;
  }
  kept = 0;
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (held[i]) entries_[i].state = State::kFolded;
    if (held[i] || !goes(entries_[i])) entries_[kept++] = entries_[i];
  }
  entries_.resize(kept);
}

void Record::measure() {
  const std::vector<WindowInput>& inputs = set_.windows.inputs;
  stamps_.resize(entries_.size());
  measures_.resize(inputs.size());
  for (std::vector<Measure>& measures : measures_) measures.resize(entries_.size());
  Cell cell;
  for (size_t i = 0; i < entries_.size(); ++i) {
    stamps_[i] = entries_[i].stamp;
    events::RecordReader reader(entries_[i].values);
    for (size_t input = 0; input < inputs.size(); ++input) {
      read_value(reader, inputs[input].of.type(), cell);
      measures_[input][i] = {cell.kind != Cell::Kind::kAbsent, cell.integer, cell.real};
    }
  }
}

void Record::sweep(size_t window, int64_t time, std::span<const Measure> measures) {
  if (totals_.empty() || !keeps_total(set_.windows.list[window])) {
    sweep_.start(set_.windows.list[window], stamps_, measures, true);
  } else {
    unfolded_.assign(measures.begin(), measures.end());
    for (size_t i = 0; i < entries_.size(); ++i) {
      unfolded_[i].counts &= entries_[i].state != State::kFolded;
    }
    sweep_.start(set_.windows.list[window], stamps_, unfolded_, true, totals_[window]);
  }
  sweep_.move_to(time);
}

int64_t Record::find(int64_t time, std::span<const size_t> features, std::span<Found* const> into) {
  if (set_.kind == FeatureSet::Kind::kRows) {
    find_row(time, features, into);
    return time;
  }
  measure();
  int64_t until = INT64_MAX;
  for (size_t i = 0; i < features.size(); ++i) {
    find_window(time, features[i], *into[i]);
    until = std::min(until, sweep_.steady_until());
  }
  return until;
}

void Record::find_row(int64_t time, std::span<const size_t> features,
                      std::span<Found* const> into) {
  const auto newest = std::find_if(entries_.rbegin(), entries_.rend(), [&](const Entry& entry) {
    return entry.stamp.time <= time && entry.stamp.created <= time;
  });
  if (newest == entries_.rend()) return;
  const bool too_old = set_.max_age > 0 && time - newest->stamp.time > 1000 * set_.max_age;
  targets_.assign(set_.features.size(), &unwanted_);
  for (size_t i = 0; i < features.size(); ++i) targets_[features[i]] = &into[i]->value;
  events::RecordReader reader(newest->values);
  for (size_t i = 0; i < targets_.size() && !too_old; ++i) {
    read_value(reader, set_.features[i].type, *targets_[i]);
  }
  for (size_t i = 0; i < features.size(); ++i) {
    into[i]->time = newest->stamp.time;
    into[i]->status = too_old                    ? Status::kOutsideMaxAge
                      : into[i]->value.is_null() ? Status::kNullValue
                                                 : Status::kPresent;
  }
}

void Record::find_window(int64_t time, size_t place, Found& found) {
  const Window& window = set_.windows.list[place];
  sweep(place, time, measures_[window.input]);
  found.time = time;
  if (window.is_total()) {
    const Measure number = sweep_.number();
    if (number.counts) found.value = Cell::of(window.field.type, number.integer, number.real);
  } else if (window.function == Window::Function::kTail) {
    found.value = Cell::of(window.field.type);
    for (const uint32_t holder : sweep_.holders()) {
      read_input(entries_[holder], window.input, found.value.items.emplace_back());
    }
  } else if (!sweep_.holders().empty()) {
    const Entry& holder = entries_[sweep_.holders()[0]];
    read_input(holder, window.input, found.value);
    if (window.includes_now) found.time = holder.stamp.time;
  } else if (window.includes_now) {
    found.time = 0;
    return;
  }
  found.status = found.value.is_null() ? Status::kNullValue : Status::kPresent;
}

void Record::read_input(const Entry& entry, size_t input, Cell& into) const {
  events::RecordReader reader(entry.values);
  for (size_t i = 0; i <= input; ++i) read_value(reader, set_.windows.inputs[i].of.type(), into);
}

}  // namespace tidemill::features
