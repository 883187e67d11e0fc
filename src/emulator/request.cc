#include "emulator/request.h"

#include <charconv>

#include "base/text.h"

namespace tidemill::emulator {
namespace {

constexpr int kMaxDepth = 16;
constexpr size_t kMaxBytes = 256 << 10;

[[noreturn]] void refuse(const char* name, const char* wanted) {
  throw ApiError(fmt::format("{} must be {}", name, wanted));
}

}  // namespace

Json read_request(std::string_view query, std::string_view body) {
  if (body.size() > kMaxBytes) throw ApiError("a request may have 256 KiB", "BAD_REQUEST", 413);
  const auto limit_depth = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > kMaxDepth) throw ApiError("the body is nested too deeply", "MALFORMED_REQUEST");
    return true;
  };
  Json fields = trim(body).empty() ? Json::object() : Json::parse(body, limit_depth, false);
  if (!fields.is_object()) throw ApiError("the body is no JSON object", "MALFORMED_REQUEST");
  for (const std::string_view pair : split(query, '&')) {
    const std::string name(pair.substr(0, pair.find('=')));
    if (const auto value = net::query_value(query, name)) fields[name] = *value;
  }
  return fields;
}

int64_t integer_in(const Json& fields, const char* name, std::optional<int64_t> usual) {
  if (!fields.contains(name) && usual) return *usual;
  const Json given = fields.contains(name) ? fields[name] : Json();
  const std::string text = given.is_string() ? given.get<std::string>() : given.dump();
  int64_t value = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), value);
  if (parsed.ec != std::errc() || parsed.ptr != text.data() + text.size()) {
    refuse(name, "a whole number");
  }
  return value;
}

std::string text_in(const Json& fields, const char* name, const char* usual) {
  if (!fields.contains(name) && usual != nullptr) return usual;
  if (!fields.contains(name) || !fields[name].is_string()) refuse(name, "text");
  return fields[name];
}

bool flag_in(const Json& fields, const char* name, bool usual) {
  if (!fields.contains(name)) return usual;
  const std::string text =
      lower(fields[name].is_string() ? fields[name].get<std::string>() : fields[name].dump());
  if (text != "true" && text != "false") refuse(name, "true or false");
  return text == "true";
}

}  // namespace tidemill::emulator
