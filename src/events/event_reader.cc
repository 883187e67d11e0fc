#include "events/event_reader.h"

#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <algorithm>

#include "base/text.h"
#include "base/times.h"
#include "base/units.h"
#include "events/entity_state.h"
#include "events/json_text.h"
#include "io/json_format.h"

namespace tidemill::events {
namespace {

// The fields that follow those of kTextFields.
constexpr size_t kEventTime = kTextFields.size();
constexpr size_t kCreationTime = kEventTime + 1;
constexpr size_t kUnknown = kEventTime + 2;

constexpr std::string_view field_name(size_t field) {
  return field == kEventTime      ? "eventTime"
         : field == kCreationTime ? "creationTime"
                                  : kTextFields[field].name;
}

bool is_reserved(std::string_view name) {
  return name.starts_with('$') || name.starts_with("pio_");
}

// Empty if there is none.
std::string problem_with(const Event& event) {
  constexpr std::string_view kWhy = "names that start with $ or pio_ are reserved";
  if (event.name.empty()) return "event is required, and must not be empty";
  if (event.entity_type.empty()) return "entityType is required, and must not be empty";
  if (event.entity_id.empty()) return "entityId is required, and must not be empty";
  if (event.target_type.empty() != event.target_id.empty()) {
    return "targetEntityType and targetEntityId must be given together";
  }
  if (is_reserved(event.name)) {
    if (event.name != kSet && event.name != kUnset && event.name != kDelete) {
      return fmt::format("the event {} is not $set, $unset or $delete; {}", quote(event.name),
                         kWhy);
    }
    if (!event.target_type.empty()) return fmt::format("{} takes no target", event.name);
    if (event.name == kUnset && event.properties.empty()) return "$unset needs a property";
  } else if (!event.property_times.empty()) {
    return "only $set, $unset and $delete take propertyTimes";
  }
  for (const std::string_view type : {event.entity_type, event.target_type}) {
    if (is_reserved(type) && type != "pio_pr") {
      return fmt::format("the entity type {} is not allowed; {}", quote(type), kWhy);
    }
  }
  for (Members members(event.properties); members.next();) {
    if (const std::string_view key = members.key.substr(1, members.key.size() - 2);
        is_reserved(key)) {
      return fmt::format("the property {} is not allowed; {}", quote(key), kWhy);
    }
  }
  if (event.bytes() > kMaxEventBytes) {
    return "the event is over the limit of " + format_size(kMaxEventBytes);
  }
  try {
    if (!event.property_times.empty()) EntityState().apply_and_remember(event);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace

// RapidJSON calls the methods with capitals. Strings stay in the copy of the text that it parses.
class EventReader::Handler : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Handler> {
 public:
  Handler(EventReader& out, From from, int64_t now) : out_(out), from_(from), now_(now) {}

  void read(std::string_view text, int event_depth, size_t most) {
    if (!is_utf8(text)) throw Refusal("the text is not UTF-8");
    char* const copy = out_.events.allocate(text.size() + 1);
    *std::ranges::copy(text, copy).out = '\0';
    event_depth_ = event_depth;
    most_ = most;
    has_escapes_ = text.find("\\u") != std::string_view::npos;
    rapidjson::InsituStringStream stream(copy);
    const rapidjson::ParseResult result =
        reader_.Parse<rapidjson::kParseInsituFlag | rapidjson::kParseNumbersAsStringsFlag>(stream,
                                                                                           *this);
    if (!result || stream.Tell() != text.size()) {
      throw Refusal(fmt::format("it is not valid JSON; at byte {}: {}",
                                (result ? stream.Tell() : result.Offset()) + 1,
                                result ? "NUL" : rapidjson::GetParseError_En(result.Code())));
    }
  }

  // NOLINTBEGIN(readability-identifier-naming)
  bool StartObject() { return open('{'); }
  bool StartArray() { return open('['); }
  bool EndObject(size_t /*size*/) { return close('}'); }
  bool EndArray(size_t /*size*/) { return close(']'); }
  bool Key(const char* text, size_t size, bool /*copy*/) {
    if (depth_ == event_depth_) {
      field_ = find_field({text, size});
    } else if (copying_) {
      separate();
      io::append_quoted(object_, checked({text, size}));
      object_ += ':';
    }
    return true;
  }
  bool Null() { return scalar("null", Kind::kNull); }
  bool Bool(bool value) { return scalar(value ? "true" : "false", Kind::kOther); }
  bool RawNumber(const char* text, size_t size, bool /*copy*/) {
    return scalar({text, size}, Kind::kNumber);
  }
  bool String(const char* text, size_t size, bool /*copy*/) {
    return scalar(checked({text, size}), Kind::kString);
  }
  // NOLINTEND(readability-identifier-naming)

 private:
  enum class Kind : uint8_t { kNull, kString, kNumber, kObject, kOther };

  size_t find_field(std::string_view name) {
    size_t field = 0;
    while (field < kUnknown && name != field_name(field)) ++field;
    if (from_ == From::kClient) {
      return field == kCreationTime || name == "propertyTimes" ? kUnknown : field;
    }
    if (field < kUnknown) return field;
    for (field = 0; field < kUnknown; ++field) {
      if (equal_ignoring_case(name, field_name(field))) return field;
    }
    if (out_.ignored_fields.size() < 12) out_.ignored_fields.insert(printable(name));
    return kUnknown;
  }

  bool open(char bracket) {
    if (depth_ - event_depth_ >= kMaxEventDepth) {
      throw Refusal(fmt::format("an event is nested over the limit of {} deep", kMaxEventDepth));
    }
    const Kind kind = bracket == '{' ? Kind::kObject : Kind::kOther;
    if (depth_ == event_depth_ - 1) start_event(kind);
    if (depth_ == event_depth_) set_field("", kind);
    if (copying_) separate() += bracket;
    ++depth_;
    return true;
  }

  bool close(char bracket) {
    --depth_;
    if (copying_) object_ += bracket;
    if (depth_ == event_depth_ && std::exchange(copying_, false)) {
      const auto member = kTextFields[field_].member;
      event_.*member = object_ == "{}" && member == &Event::properties ? std::string_view()
                                                                       : out_.events.keep(object_);
    }
    if (depth_ == event_depth_ - 1) finish_event();
    return true;
  }

  bool scalar(std::string_view text, Kind kind) {
    if (depth_ < event_depth_) {
      start_event(kind);
      finish_event();
    } else if (depth_ == event_depth_) {
      set_field(text, kind);
    } else if (copying_ && kind == Kind::kString) {
      io::append_quoted(separate(), text);
    } else if (copying_) {
      separate() += text;
    }
    return true;
  }

  void start_event(Kind kind) {
    if (out_.events.list.size() >= most_) {
      throw Refusal(fmt::format("a batch may have at most {} events", most_));
    }
    event_ = {.time = now_};
    created_.reset();
    field_ = kUnknown;
    problem_ = kind == Kind::kObject ? "" : "an event must be a JSON object";
  }

  void set_field(std::string_view text, Kind kind) {
    if (field_ == kUnknown || kind == Kind::kNull) return;
    if (field_ >= kEventTime) {
      set_time(text);
    } else if (kTextFields[field_].is_object) {
      copying_ = kind == Kind::kObject;
      object_.clear();
      if (!copying_) complain(fmt::format("{} must be an object", field_name(field_)));
    } else if (kind != Kind::kString && kind != Kind::kNumber) {
      complain(fmt::format("{} must be a string", field_name(field_)));
    } else {
      const auto member = kTextFields[field_].member;
      event_.*member = text;
      if (text.empty() && (member == &Event::target_type || member == &Event::target_id)) {
        complain(fmt::format("{} must not be empty", field_name(field_)));
      }
    }
  }

  void set_time(std::string_view text) {
    const std::optional<ZonedTime> read = parse_time(text);
    if (!read || !read->zone) {
      complain(fmt::format("{} {} {}; write it as 2027-01-02T10:00:00.000Z", field_name(field_),
                           quote(text), read ? "has no time zone" : "is not ISO 8601"));
    } else if (field_ == kEventTime) {
      event_.time = read->time;
      event_.zone = static_cast<int16_t>(*read->zone);
    } else {
      created_ = read->time;
    }
  }

  void finish_event() {
    // A file is history: its events count as known from when they happened.
    event_.created = created_.value_or(from_ == From::kFile ? std::min(event_.time, now_) : now_);
    event_.own_id = !event_.id.empty();
    if (!event_.own_id) event_.id = out_.events.keep(ids_.next());
    if (problem_.empty()) problem_ = problem_with(event_);
    if (!problem_.empty()) out_.problems[out_.events.list.size()] = problem_;
    out_.events.list.push_back(event_);
  }

  std::string& separate() {
    if (!object_.empty() && object_.back() != '{' && object_.back() != '[' &&
        object_.back() != ':') {
      object_ += ',';
    }
    return object_;
  }

  // RapidJSON lets half of a surrogate pair through.
  std::string_view checked(std::string_view text) {
    if (has_escapes_ && !is_utf8(text)) complain("a string has a \\u escape that is no character");
    return text;
  }

  void complain(std::string problem) {
    if (problem_.empty()) problem_ = std::move(problem);
  }

  EventReader& out_;
  From from_;
  int64_t now_;
  rapidjson::Reader reader_;
  IdMaker ids_;
  size_t most_ = 0;
  bool has_escapes_ = false;
  // How many containers are open, and how many are between an event's fields.
  int depth_ = 0;
  int event_depth_ = 0;
  Event event_;
  std::optional<int64_t> created_;
  std::string problem_;
  size_t field_ = kUnknown;
  // Whether the field's value is going into `object_`.
  bool copying_ = false;
  std::string object_;
};

EventReader::EventReader(From from, int64_t now)
    : handler_(std::make_unique<Handler>(*this, from, now)) {}

EventReader::~EventReader() = default;

void EventReader::read_one(std::string_view text) {
  if (!trim(text).starts_with('{')) throw Refusal("an event must be a JSON object");
  handler_->read(text, 1, SIZE_MAX);
  if (!problems.empty()) throw Refusal(problems.begin()->second);
}

void EventReader::read_array(std::string_view text, size_t most) {
  if (!trim(text).starts_with('[')) throw Refusal("a batch must be a JSON array of events");
  handler_->read(text, 2, most);
}

void append_json(std::string& text, const Event& event) {
  text += '{';
  for (const TextField& field : kTextFields) {
    const std::string_view value = event.*field.member;
    if (value.empty() && field.member != &Event::properties) continue;
    text.append("\"").append(field.name).append("\":");
    if (field.is_object) {
      text += value.empty() ? "{}" : value;
    } else {
      io::append_quoted(text, value);
    }
    text += ',';
  }
  append_time(text += R"("eventTime":")", event.time, event.zone);
  append_time(text += R"(","creationTime":")", event.created);
  text += "\"}";
}

}  // namespace tidemill::events
