#include "features/online_reader.h"

#include <arrow/record_batch.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <unordered_map>
#include <utility>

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
  Lookup(const OnlineRequest& request, const Plan& plan, BusyEntities& busy)
      : request_(request),
        plan_(plan),
        busy_(busy),
        found_(plan.parts.size()),
        places_(plan.parts.size()) {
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
  void add_fetches(std::vector<OnlineStore::Fetch>& all) {
    for (size_t part = 0; part < plan_.parts.size(); ++part) {
      const FeatureSet& set = *plan_.parts[part].set;
      all.push_back({set.full_name(), {kHeadKey}});
      if (set.kind == FeatureSet::Kind::kDerived) continue;
      size_t rows = std::min<size_t>(request_.rows, 1);
      for (const size_t need : needs_[part]) rows = std::max(rows, given_[need].cells.size());
      std::vector<std::string>& keys = all.back().keys;
      // Windows take time in line with an entity's events, and a busy one may be in every row.
      std::unordered_map<std::string, size_t> distinct;
      for (size_t row = 0; row < rows; ++row) {
        keys.push_back(key_of(part, row));
        if (rows == 1 || set.kind == FeatureSet::Kind::kRows) continue;
        const auto [known, is_new] = distinct.try_emplace(keys.back(), distinct.size());
        places_[part].push_back(known->second);
        if (!is_new) keys.pop_back();
      }
    }
  }

  OnlineAnswer answer(std::span<const OnlineStore::Fetch> fetched,
                      std::span<const std::string> seals) {
    // Only now, so that no row that was written before the fetch is from its future.
    const int64_t time = request_.at.value_or(std::chrono::system_clock::now().time_since_epoch() /
                                              std::chrono::microseconds(1));
    for (const bool derived : {false, true}) {
      for (size_t part = 0; part < plan_.parts.size(); ++part) {
        if ((plan_.parts[part].set->kind == FeatureSet::Kind::kDerived) != derived) continue;
        derived ? derive(part, time)
                : find(part, seals[part], std::span(fetched[part].values).subspan(1), time);
      }
    }
    OnlineAnswer answer{request_.rows};
    answer.columns.reserve(given_.size() + plan_.outputs.size());
    for (OnlineColumn& column : given_) {
      const auto is_it = [&](const OnlineColumn& other) {
        return other.field.name == column.field.name;
      };
      if (std::ranges::none_of(answer.columns, is_it)) answer.columns.push_back(std::move(column));
    }
    for (const Plan::Output& output : plan_.outputs) {
      answer.columns.push_back(std::move(found_[output.place.part][output.place.slot]));
      answer.columns.back().field.name = output.name;
      answer.columns.back().meaning = output.meaning;
    }
    return answer;
  }

 private:
  size_t given(const Field& field, const FeatureSet& set) {
    const size_t known = std::ranges::find(given_, field, &OnlineColumn::field) - given_.begin();
    if (known < given_.size()) return known;
    auto sent = std::ranges::find_if(
        request_.columns, [&](const auto& column) { return column.first == field.name; });
    if (sent == request_.columns.end()) {
      sent = std::ranges::find_if(request_.columns, [&](const auto& column) {
        return equal_ignoring_case(column.first, field.name);
      });
    }
    if (request_.columns.empty() && request_.rows == 0) {
      given_.push_back({field});
      return known;
    }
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

  void find(size_t part, const std::string& definition, std::span<const std::string> values,
            int64_t time) {
    const Plan::Part& wanted = plan_.parts[part];
    std::vector<Found*> into;
    into.reserve(wanted.features.size());
    found_[part].reserve(wanted.features.size());
    for (size_t slot = 0; slot < wanted.features.size(); ++slot) {
      found_[part].push_back({wanted.field(slot), std::vector<Found>(values.size())});
      into.push_back(found_[part].back().cells.data());
    }
    Record record(*wanted.set);
    for (const std::string& value : values) {
      const std::string key = wanted.set->kind == FeatureSet::Kind::kRows
                                  ? std::string()
                                  : BusyEntities::key_of(definition, wanted.features, value);
      if (key.empty() || !recall(wanted, key, time, into)) {
        record.load(value);
        if (request_.at && time < record.horizon()) {
          fail("the online store has rows of {} from {}, and cannot tell what was before them",
               quote(wanted.set->name), time_text(record.horizon() / 1000));
        }
        // If the writer's clock is ahead, the rows that ours would choose are gone.
        const int64_t from = std::max(time, record.horizon());
        const int64_t until = record.find(from, wanted.features, into);
        if (!key.empty()) busy_.keep(key, from, until, into);
      }
      for (Found*& next : into) ++next;
    }
    if (places_[part].size() <= values.size()) return;
    for (OnlineColumn& column : found_[part]) {
      const std::vector<Found> distinct = std::exchange(column.cells, {});
      column.cells.reserve(places_[part].size());
      for (const size_t place : places_[part]) column.cells.push_back(distinct[place]);
    }
  }

  bool recall(const Plan::Part& wanted, const std::string& key, int64_t time,
              std::span<Found* const> into) {
    if (!busy_.recall(key, time, into)) return false;
    // A property has the time of its event.
    for (size_t i = 0; i < into.size(); ++i) {
      if (!wanted.set->windows.list[wanted.features[i]].includes_now) into[i]->time = time;
    }
    return true;
  }

  void derive(size_t part, int64_t time) {
    const Plan::Part& wanted = plan_.parts[part];
    const Field clock{kEventTime, kTime};
    const OnlineColumn now{clock, {{Cell::of(kTime, time)}}};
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
  BusyEntities& busy_;
  std::vector<OnlineColumn> given_;
  // By part: places in `given_`, and the features.
  std::vector<std::vector<size_t>> needs_;
  std::vector<std::vector<OnlineColumn>> found_;
  // Where only distinct entities are fetched, that of each row.
  std::vector<std::vector<size_t>> places_;
};

std::string shape_of(const OnlineRequest& request) {
  return request.features + (request.full_names ? '1' : '0');
}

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
  std::optional<OnlineAnswer> usual;
  read_usual({&request, 1},
             [&](size_t /*request*/, OnlineAnswer answer) { usual = std::move(answer); });
  if (usual) return *std::move(usual);
  for (int attempt = 0; attempt < 3; ++attempt) {
    const std::shared_ptr<const Planned> planned = new_plan(request);
    Lookup lookup(request, planned->plan, busy_);
    std::vector<OnlineStore::Fetch> fetches;
    lookup.add_fetches(fetches);
    store_->fetch(fetches);
    if (planned->is_current(fetches)) return lookup.answer(fetches, planned->seals);
  }
  throw Unavailable("the definitions in the online store keep changing");
}

void OnlineReader::read_usual(std::span<const OnlineRequest> requests,
                              const std::function<void(size_t, OnlineAnswer)>& each) {
  struct Started {
    size_t request;
    std::shared_ptr<const Planned> planned;
    Lookup lookup;
  };
  std::vector<Started> started;
  started.reserve(requests.size());
  std::vector<OnlineStore::Fetch> fetches;
  for (size_t i = 0; i < requests.size(); ++i) {
    try {
      if (const std::shared_ptr<const Planned> planned = known_plan(requests[i])) {
        started.push_back({i, planned, Lookup(requests[i], planned->plan, busy_)});
        started.back().lookup.add_fetches(fetches);
      }
    } catch (const Error&) {
      continue;
    }
  }
  if (started.empty()) return;
  store_->fetch(fetches);
  std::span<const OnlineStore::Fetch> rest = fetches;
  for (Started& one : started) {
    const auto own = rest.first(one.planned->seals.size());
    rest = rest.subspan(own.size());
    if (one.planned->is_current(own)) each(one.request, one.lookup.answer(own, one.planned->seals));
  }
}

bool OnlineReader::Planned::is_current(std::span<const OnlineStore::Fetch> fetched) const {
  return std::ranges::equal(
      fetched, seals, [](const OnlineStore::Fetch& fetch, const std::string& seal) {
        return !fetch.values[0].empty() && Head::read(fetch.values[0]).definition == seal;
      });
}

std::shared_ptr<const OnlineReader::Planned> OnlineReader::known_plan(
    const OnlineRequest& request) {
  const std::shared_lock lock(mutex_);
  const auto known = plans_.find(shape_of(request));
  return known != plans_.end() ? known->second : nullptr;
}

std::shared_ptr<const OnlineReader::Planned> OnlineReader::new_plan(const OnlineRequest& request) {
  constexpr size_t kMostPlans = 256;
  std::vector<std::string> seals;
  const auto find = [&](const std::string& name) {
    check_name("a feature set", name);
    const std::optional<OnlineSet> found = OnlineSet::load(*store_, project_ + "/" + name);
    const std::scoped_lock lock(mutex_);
    if (!found) {
      const std::string problem =
          fmt::format("the online store has no feature set {} in the project {}; ", quote(name),
                      quote(project_));
      if (met_.contains(name)) throw Unavailable(problem + "if it is still online, materialize it");
      throw Error(problem + "apply it with online=True, or materialize it");
    }
    met_.insert(name);
    seals.push_back(found->head.definition);
    return found->set;
  };
  std::vector<std::string> references;
  for (const std::string_view each : split(request.features, '\n')) {
    if (!each.empty()) references.emplace_back(each);
  }
  std::shared_ptr<const Planned> planned;
  try {
    Plan plan(references, request.full_names, find);
    planned = std::make_shared<const Planned>(Planned{std::move(plan), std::move(seals)});
  } catch (const Error& error) {
    if (request.for_model) throw Unavailable(fmt::format("the model's features: {}", error.what()));
    throw;
  }
  const std::scoped_lock lock(mutex_);
  if (plans_.size() >= kMostPlans) plans_.clear();
  return plans_[shape_of(request)] = planned;
}

}  // namespace tidemill::features
