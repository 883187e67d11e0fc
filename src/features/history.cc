#include "features/history.h"

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include <algorithm>
#include <atomic>

#include "base/parallel.h"
#include "base/text.h"

namespace tidemill::features {
namespace {

std::vector<size_t> all_places(const FeatureSet& set) {
  std::vector<size_t> places(set.offered.size());
  std::iota(places.begin(), places.end(), 0);
  return places;
}

std::vector<Field> stored_fields(const FeatureSet& set, const std::vector<size_t>& features,
                                 const Windows& windows) {
  std::vector<Field> fields = set.entities;
  for (Field& key : fields) key.required = false;
  fields.push_back({set.event_column, kTime});
  fields.push_back({set.created_column, kTime});
  fields.push_back({kArrival, {ValueType::Item::kInt64}});
  if (set.kind == FeatureSet::Kind::kRows) {
    for (const size_t feature : features) fields.push_back(set.features[feature]);
    return fields;
  }
  const std::vector<Field> all = set.row_fields();
  for (const Field& field : std::span(all.begin() + std::ssize(set.entities), all.end() - 2)) {
    const auto uses = [&](const WindowInput& input) { return input.uses(field.name); };
    if (std::ranges::any_of(windows.inputs, uses)) fields.push_back(field);
  }
  return fields;
}

}  // namespace

History::History(const FeatureSet& set, const std::vector<size_t>& features)
    : set_(set),
      windows_(set.kind == FeatureSet::Kind::kRows ? Windows() : set.windows.chosen(features)),
      validator_({stored_fields(set, features, windows_)}) {}

History::History(const FeatureSet& set) : History(set, all_places(set)) {}

std::vector<std::string> History::columns() const { return validator_.schema()->field_names(); }

std::optional<int64_t> History::reach() const {
  int64_t longest = 1000 * set_.max_age;
  for (const Window& window : windows_.list) {
    if (window.length == 0) return std::nullopt;
    longest = std::max(longest, window.length);
  }
  return longest > 0 ? std::optional(longest) : std::nullopt;
}

Rows History::convert(const io::Batch& batch) const {
  Rows rows = validator_.all(batch);
  const int event = static_cast<int>(set_.entities.size());
  // Most rows are created as they happen, and one array can then hold both times.
  if (rows->column(event)->Equals(rows->column(event + 1))) {
    rows = unwrap(rows->SetColumn(event + 1, rows->schema()->field(event + 1), rows->column(event)),
                  set_.name);
  }
  return with_inputs(rows);
}

Rows History::no_rows() const {
  return with_inputs(unwrap(arrow::RecordBatch::MakeEmpty(validator_.schema()), set_.name));
}

Rows History::with_inputs(const Rows& stored) const {
  if (windows_.list.empty()) return stored;
  const int keys = static_cast<int>(set_.entities.size());
  std::vector<std::string> names = columns();
  names[keys] = kEventTime;
  Rows rows = columns_of(*stored, 0, keys + 3);
  for (const auto& values : windows_.evaluate(unwrap(stored->RenameColumns(names), set_.name))) {
    rows = with_column(rows, "", values);
  }
  return rows;
}

void History::scan(const io::Dataset& data, bool is_delta, Progress& progress,
                   const std::function<void(const Rows&, io::Turn&)>& each) const {
  const std::vector<std::string> names = columns();
  io::ReadOptions options = validator_.read_options();
  options.wanted = [&](std::string_view name) { return contains_ignoring_case(names, name); };
  std::atomic<uint64_t> rows = 0;
  io::scan(
      *data.open(options), available_cores(),
      [&](int /*worker*/, const io::Batch& batch, io::Turn& turn) {
        const size_t keys = set_.entities.size();
        for (size_t i = 0; i < names.size() && batch.origin->cells != io::Origin::Cells::kJsonLines;
             ++i) {
          const bool optional =
              i == keys + 1 ? names[i] == kCreatedTime : i == keys + 2 || (i > keys && is_delta);
          if (!optional) batch.column(names[i]);
        }
        each(convert(batch), turn);
        rows += batch.size();
      },
      [&](std::optional<double> fraction) { progress.update(rows, fraction, ""); });
}

}  // namespace tidemill::features
