// The event store as a source: each event becomes a JSON object with the set's columns.
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/text.h"
#include "base/times.h"
#include "events/apps.h"
#include "events/holds.h"
#include "events/json_text.h"
#include "events/log.h"
#include "features/stream.h"
#include "io/json_format.h"

namespace tidemill::features {
namespace {

using events::Database;
using events::Event;

std::string json_string(std::string_view text) {
  std::string json;
  io::append_quoted(json, text);
  return json;
}

std::string holder_of(const FeatureSet& set, const std::string& table) {
  return fmt::format("{} ({})", set.full_name(), table);
}

class Translator {
 public:
  explicit Translator(const FeatureSet& set)
      : source_(set.source), of_properties_(set.kind == FeatureSet::Kind::kProperties) {
    std::vector<Field> fields = set.entities;
    fields.insert(fields.end(), set.features.begin(), set.features.end());
    for (const auto& [column, from] : source_.columns) {
      if (std::ranges::count(fields, column, &Field::name) == 0) {
        fail("the source of {} has the column {}, which the set lacks", quote(set.name),
             quote(column));
      }
    }
    const bool id_is_taken = std::ranges::any_of(
        source_.columns, [](const auto& column) { return column.second == "entityId"; });
    for (const Field& field : fields) {
      const auto given = source_.columns.find(field.name);
      const std::string from = given != source_.columns.end() ? given->second
                               : columns_.empty() && !id_is_taken && field.name != "targetEntityId"
                                   ? "entityId"
                                   : field.name;
      const auto* const own =
          std::ranges::find(events::kTextFields, from, &events::TextField::name);
      const bool is_own = own != events::kTextFields.end() && !own->is_object;
      columns_.push_back(
          {json_string(field.name), json_string(from), is_own ? own->member : nullptr});
    }
    for (Column& column : columns_) column.value = &values_[column.property];
  }
  Translator(const Translator&) = delete;

  // Returns false if the event is none of the set's.
  bool translate(const Event& event, std::string& message) {
    const std::vector<std::string>& names = source_.event_names;
    if (event.entity_type != source_.entity_type || event.changes_properties() != of_properties_ ||
        (!names.empty() && std::ranges::find(names, event.name) == names.end())) {
      return false;
    }
    for (const Column& column : columns_) *column.value = {};
    for (events::Members members(event.properties); members.next();) {
      const auto wanted = values_.find(members.key);
      if (wanted != values_.end()) wanted->second = members.value;
    }
    message = "{";
    std::string changed;
    for (const Column& column : columns_) {
      if (column.member != nullptr) {
        if ((event.*column.member).empty()) continue;
        events::append_member(message, column.key, "");
        io::append_quoted(message, event.*column.member);
      } else if (!column.value->empty()) {
        if (!of_properties_ || event.name == events::kSet) {
          events::append_member(message, column.key, *column.value);
        }
        (changed += changed.empty() ? "" : ",") += column.key;
      }
    }
    if (of_properties_ && event.name != events::kDelete) {
      if (changed.empty()) return false;
      events::append_member(message, json_string(kChanged), "[" + changed + "]");
    }
    events::append_member(message, R"("event_timestamp")", "\"");
    append_time(message, event.time);
    message += "\"}";
    return true;
  }

 private:
  struct Column {
    // These two have their quotes.
    std::string key;
    std::string property;
    std::string_view Event::* member;
    std::string_view* value = nullptr;
  };

  Source source_;
  bool of_properties_;
  std::vector<Column> columns_;
  // Of the event in hand, by the properties that columns want.
  std::unordered_map<std::string_view, std::string_view> values_;
};

class EventStream final : public Stream {
 public:
  EventStream(const FeatureSet& set, const std::string& table, std::shared_ptr<events::Store> store,
              const Marks& marks)
      : translator_(set),
        store_(std::move(store)),
        name_{set.source.app, set.source.channel},
        lane_(fmt::format("events/{}/{}", name_.app, name_.channel)),
        holder_(holder_of(set, table)) {
    const std::optional<int64_t> mark = marks(lane_);
    const auto database = store_->connect();
    events::Transaction transaction(*database, Database::Access::kWrite);
    if (!name_.channel.empty()) events::check_channel(name_.channel);
    const int64_t log =
        events::find_or_make_log(*database, events::app_id(*database, name_.app), name_.channel);
    const std::optional<int64_t> held = events::hold_of(*database, log, holder_);
    if (mark && (!held || *mark > events::Log(*database, log).head().last_number)) {
      fail(
          "{} has copied events of {} that this event store does not have; if the app was made "
          "anew, make a set with another name",
          quote(set.name), quote(name_.app));
    }
    if (held != mark.value_or(0)) events::set_hold(*database, log, holder_, mark.value_or(0));
    transaction.commit();
  }

  Messages read(const Marks& marks, std::chrono::milliseconds /*time*/,
                Progress& /*progress*/) override {
    constexpr int64_t kBatchEvents = 500'000;
    constexpr int64_t kBatchBytes = 64 << 20;
    const int64_t first = marks(lane_).value_or(0) + 1;
    const auto database = store_->connect();
    const events::Transaction transaction(*database, Database::Access::kRead);
    const events::Log log(*database, log_of(*database));
    const int64_t last = log.head().last_number;
    goal_ = std::min(goal_, last);
    Messages messages{.from_text = true};
    if (first > last) return messages;
    events::Range range{first, 0};
    int64_t bytes = 0;
    for (const events::Segment& segment : log.list({first, first + kBatchEvents})) {
      if (bytes < kBatchBytes) range.last = segment.range.last;
      bytes += segment.bytes;
    }
    messages.lanes = {{lane_, range.last}};
    messages.caught_up = range.last >= goal_;
    const events::Events events = events::unpack(log.read(range));
    std::string message;
    for (const Event& event : events.list) {
      if (event.number < first || !translator_.translate(event, message)) continue;
      messages.list.push_back(
          {messages.memory.keep(message), 0, event.number, 1000 * event.created, event.number});
    }
    return messages;
  }

  void release(const Messages& messages) override {
    const auto database = store_->connect();
    events::Transaction transaction(*database, Database::Access::kWrite);
    events::set_hold(*database, log_of(*database), holder_, messages.lanes.at(0).through);
    transaction.commit();
  }

 private:
  int64_t log_of(Database& database) const {
    const int64_t log = events::log_id(database, name_);
    if (!events::hold_of(database, log, holder_)) {
      fail("the app {} has been made anew", quote(name_.app));
    }
    return log;
  }

  Translator translator_;
  std::shared_ptr<events::Store> store_;
  events::LogName name_;
  std::string lane_;
  std::string holder_;
  int64_t goal_ = INT64_MAX;
};

}  // namespace

std::unique_ptr<Stream> open_events(const FeatureSet& set, const std::string& table,
                                    std::shared_ptr<events::Store> store,
                                    const Stream::Marks& marks) {
  return std::make_unique<EventStream>(set, table, std::move(store), marks);
}

void close_events(const FeatureSet& set, const std::string& table, events::Store& store) {
  const auto database = store.connect();
  events::Transaction transaction(*database, Database::Access::kWrite);
  events::end_holds(*database, holder_of(set, table));
  transaction.commit();
}

}  // namespace tidemill::features
