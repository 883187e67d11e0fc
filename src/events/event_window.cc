#include "events/event_window.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/times.h"
#include "events/event.h"
#include "io/location.h"

namespace tidemill::events {
namespace {

// Null if there is none.
const Json& member(const Json& object, std::string_view name) {
  static const Json kAbsent;
  if (!object.is_object()) return kAbsent;
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    if (equal_ignoring_case(key, name)) return value;
  }
  return kAbsent;
}

std::string word_of(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

bool is_on(const Json& window, std::string_view name, std::string_view choices) {
  const std::string word = lower(word_of(member(window, name)));
  if (word != "true" && word != "false" && word != "null") {
    fail("{} must be {}, not {}", name, choices, quote(word));
  }
  return word == "true";
}

EventWindow parse_window(const Json& json) {
  EventWindow window;
  if (json.is_null()) return window;
  if (!json.is_object()) fail("eventWindow must be an object");
  for (const auto& item : json.items()) {
    if (!contains_ignoring_case(
            std::vector<std::string>{"duration", "removeDuplicates", "compressProperties"},
            item.key())) {
      fail("eventWindow takes duration, removeDuplicates and compressProperties, not {}",
           quote(item.key()));
    }
  }
  if (const Json& duration = member(json, "duration"); !duration.is_null()) {
    window.duration = duration_setting("duration", word_of(duration));
  }
  if (lower(word_of(member(json, "removeDuplicates"))) == "exact") {
    window.duplicates = EventWindow::Duplicates::kExact;
  } else if (is_on(json, "removeDuplicates", "true, false or \"exact\"")) {
    window.duplicates = EventWindow::Duplicates::kAll;
  }
  window.compress_properties = is_on(json, "compressProperties", "true or false");
  return window;
}

}  // namespace

Engine parse_engine(std::string_view text, std::string_view source) {
  const auto limit_depth = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > kMaxEventDepth) fail("it is nested over {} deep", kMaxEventDepth);
    return true;
  };
  try {
    if (!is_utf8(text)) fail("it is not UTF-8; save it as UTF-8");
    const Json engine = Json::parse(text, limit_depth, true, /*ignore_comments=*/true);
    const Json& params = member(member(engine, "datasource"), "params");
    const Json& app = member(params, "appName");
    if (!app.is_string()) fail("it needs the app's name, in datasource.params.appName");
    return {app.get<std::string>(), parse_window(member(params, "eventWindow")), params.dump()};
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail("{} is not JSON: {}", source, message.substr(message.find(']') + 2));
  } catch (const Error& error) {
    fail("{}: {}", source, error.what());
  }
}

Engine read_engine(const std::string& path) {
  const io::Location file(path);
  return parse_engine(file.read(1 << 20), file.name());
}

}  // namespace tidemill::events
