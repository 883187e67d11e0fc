#include "features/online_reader.h"

#include <arrow/record_batch.h>

#include <algorithm>
#include <chrono>
#include <mutex>

#include "base/text.h"
#include "base/times.h"
#include "features/cell_bytes.h"

namespace tidemill::features {
namespace {

using Status = Found::Status;

constexpr size_t kMostRows = 100'000;
constexpr size_t kMostCells = 2'000'000;

Found found_of(Cell value, int64_t time) {
  const Status status = value.is_null() ? Status::kNullValue : Status::kPresent;
  return {std::move(value), status, time};
}

Rows rows_of(std::span<const OnlineColumn* const> columns, const std::vector<Field>& fields,
             size_t rows) {
  RowBuilder builder(fields);
  for (size_t i = 0; i < columns.size(); ++i) {
    for (size_t row = 0; row < rows; ++row) builder.add_to(i, (*columns[i])[row].value);
  }
  return builder.finish();
}

// One request, under one plan.
class Lookup {
 public:
  Lookup(const OnlineRequest& request, const Plan& plan)
      : request_(request), plan_(plan), found_(plan.parts.size()) {
    size_t features = 0;
    for (const Plan::Part& part : plan.parts) {
      features += part.features.size();
      std::vector<size_t>& needs = needs_.emplace_back();
      for (const Field& field : part.needs) needs.push_back(given(field, *part.set));
    }
    if (request.rows > kMostRows || request.rows * features > kMostCells) {
      fail("a request may have {} rows, and {} values in its answer", kMostRows, kMostCells);
    }
  }

  // Each has the set's head first.
  std::vector<OnlineStore::Fetch> fetches() const {
    std::vector<OnlineStore::Fetch> all;
    for (size_t part = 0; part < plan_.parts.size(); ++part) {
      const FeatureSet& set = *plan_.parts[part].set;
      all.push_back({set.full_name(), {kHeadKey}});
      if (set.kind == FeatureSet::Kind::kDerived) continue;
      size_t rows = std::min<size_t>(request_.rows, 1);
      for (const size_t need : needs_[part]) rows = std::max(rows, given_[need].cells.size());
      for (size_t row = 0; row < rows; ++row) all.back().keys.push_back(key_of(part, row));
    }
    return all;
  }

  OnlineAnswer answer(const std::vector<OnlineStore::Fetch>& fetched) {
    // Only now, so that no row that was written before the fetch is from its future.
    const int64_t time = request_.at.value_or(std::chrono::system_clock::now().time_since_epoch() /
                                              std::chrono::microseconds(1));
    for (const bool derived : {false, true}) {
      for (size_t part = 0; part < plan_.parts.size(); ++part) {
        if ((plan_.parts[part].set->kind == FeatureSet::Kind::kDerived) != derived) continue;
        derived ? derive(part, time) : find(part, std::span(fetched[part].values).subspan(1), time);
      }
    }
    OnlineAnswer answer{request_.rows};
    for (OnlineColumn& column : given_) {
      const auto is_it = [&](const OnlineColumn& other) {
        return other.field.name == column.field.name;
      };
      if (std::ranges::none_of(answer.columns, is_it)) answer.columns.push_back(std::move(column));
    }
    for (const Plan::Output& output : plan_.outputs) {
      answer.columns.push_back(std::move(found_[output.place.part][output.place.slot]));
      answer.columns.back().field.name = output.name;
    }
    return answer;
  }

 private:
  size_t given(const Field& field, const FeatureSet& set) {
    const size_t known = std::ranges::find(given_, field, &OnlineColumn::field) - given_.begin();
    if (known < given_.size()) return known;
    const auto sent = std::ranges::find_if(
        request_.columns, [&](const auto& column) { return column.first == field.name; });
    if (sent == request_.columns.end()) {
      std::vector<std::string> names;
      names.reserve(request_.columns.size());
      for (const auto& column : request_.columns) names.push_back(printable(column.first));
      fail("{} needs {}, and the request has: {}", quote(set.name), quote(field.name),
           names.empty() ? "nothing" : list_names(names));
    }
    OnlineColumn& column = given_.emplace_back(OnlineColumn{field});
    column.cells.reserve(sent->second.size());
    for (Cell cell : sent->second) {
      // Clients send large ids as text.
      if (!convert(cell, field.type, true)) {
        fail("{} must be {}, and is {}", field.name, field.type.name(), cell.shown());
      }
      column.cells.push_back(found_of(std::move(cell), 0));
    }
    return known;
  }

  std::string key_of(size_t part, size_t row) const {
    std::string key;
    for (const size_t need : needs_[part]) {
      const Cell& cell = given_[need][row].value;
      // No entity has this one.
      if (cell.is_null()) return "null";
      put_key(key, cell, given_[need].field.type);
    }
    finish_key(key);
    return key;
  }

  void find(size_t part, std::span<const std::string> values, int64_t time) {
    const Plan::Part& wanted = plan_.parts[part];
    std::vector<Found*> into;
    found_[part].reserve(wanted.features.size());
    for (size_t slot = 0; slot < wanted.features.size(); ++slot) {
      found_[part].push_back({wanted.field(slot), std::vector<Found>(values.size())});
      into.push_back(found_[part].back().cells.data());
    }
    Record record(*wanted.set);
    for (const std::string& value : values) {
      record.load(value);
      if (request_.at && time < record.horizon()) {
        fail("the online store has rows of {} from {}, and cannot tell what was before them",
             quote(wanted.set->name), time_text(record.horizon() / 1000));
      }
      record.find(time, wanted.features, into);
      for (Found*& next : into) ++next;
    }
  }

  void derive(size_t part, int64_t time) {
    const Plan::Part& wanted = plan_.parts[part];
    const OnlineColumn now{{kEventTime, kTime}, {{Cell::of(kTime, time)}}};
    std::vector<const OnlineColumn*> columns = {&now};
    std::vector<Field> fields = {now.field};
    for (const size_t need : needs_[part]) {
      fields.push_back(columns.emplace_back(&given_[need])->field);
    }
    for (const auto& [field, place] : wanted.inputs) {
      columns.push_back(&found_[place.part][place.slot]);
      fields.push_back(field);
    }
    const Rows known = rows_of(columns, fields, request_.rows);
    for (size_t slot = 0; slot < wanted.features.size(); ++slot) {
      const auto values = wanted.set->derived[wanted.features[slot]].evaluate(known);
      OnlineColumn& column = found_[part].emplace_back(OnlineColumn{wanted.field(slot)});
      for (int64_t row = 0; row < known->num_rows(); ++row) {
        column.cells.push_back(found_of(cell_at(*values, row, column.field.type), time));
      }
    }
  }

  const OnlineRequest& request_;
  const Plan& plan_;
  std::vector<OnlineColumn> given_;
  // By part: places in `given_`, and the features.
  std::vector<std::vector<size_t>> needs_;
  std::vector<std::vector<OnlineColumn>> found_;
};

}  // namespace

Rows OnlineAnswer::values() const {
  std::vector<const OnlineColumn*> all;
  std::vector<Field> fields;
  fields.reserve(columns.size());
  for (const OnlineColumn& column : columns) fields.push_back(all.emplace_back(&column)->field);
  return rows_of(all, fields, rows);
}

OnlineReader::OnlineReader(std::shared_ptr<OnlineStore> store, std::string project)
    : store_(std::move(store)), project_(std::move(project)) {
  check_name("a project", project_);
}

OnlineAnswer OnlineReader::read(const OnlineRequest& request) {
  // With the definitions that it has, and if those fail or are out of date with fresh ones.
  for (int attempt = 0; attempt < 4; ++attempt) {
    std::map<std::string, std::string> seals;
    std::optional<Plan> plan;
    std::optional<Lookup> lookup;
    try {
      plan.emplace(request.features, request.full_names,
                   [&](const std::string& name) { return definition(name, seals, attempt > 0); });
      lookup.emplace(request, *plan);
    } catch (const Unavailable&) {
      throw;
    } catch (const Error&) {
      if (attempt > 0) throw;
      continue;
    }
    std::vector<OnlineStore::Fetch> fetches = lookup->fetches();
    store_->fetch(fetches);
    if (std::ranges::all_of(fetches, [&](const OnlineStore::Fetch& fetch) {
          return !fetch.values[0].empty() &&
                 Head::read(fetch.values[0]).definition == seals[fetch.set];
        })) {
      return lookup->answer(fetches);
    }
  }
  throw Unavailable("the definitions in the online store keep changing");
}

std::shared_ptr<const FeatureSet> OnlineReader::definition(
    const std::string& name, std::map<std::string, std::string>& seals, bool afresh) {
  check_name("a feature set", name);
  const std::string full_name = project_ + "/" + name;
  std::optional<OnlineSet> found;
  {
    const std::shared_lock lock(mutex_);
    if (const auto known = known_.find(name); known != known_.end()) found = known->second;
  }
  if (afresh || !found) {
    const bool was_known = found.has_value();
    found = OnlineSet::load(*store_, full_name);
    if (!found) {
      const std::string problem =
          fmt::format("the online store has no feature set {} in the project {}; {}", quote(name),
                      quote(project_), was_known ? "materialize it" : "apply it");
      was_known ? throw Unavailable(problem) : throw Error(problem);
    }
    const std::scoped_lock lock(mutex_);
    known_[name] = *found;
  }
  seals[full_name] = found->head.definition;
  return found->set;
}

}  // namespace tidemill::features
