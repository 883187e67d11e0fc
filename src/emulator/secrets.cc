#include "emulator/secrets.h"

#include <arrow/util/base64.h>

#include <algorithm>

#include "base/text.h"
#include "base/times.h"

namespace tidemill::emulator {
namespace {

constexpr size_t kMostEntries = 1000;

std::string new_name(const Json& request, const char* field, size_t others) {
  std::string name = text_in(request, field);
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("-_.@").find(c) != std::string_view::npos;
  };
  if (name.empty() || name.size() > 128 || !std::ranges::all_of(name, is_allowed)) {
    throw ApiError(fmt::format("a {} has up to 128 letters, digits and -_.@", field));
  }
  if (others >= kMostEntries) {
    throw ApiError(fmt::format("there may be {} of them", kMostEntries), "RESOURCE_LIMIT_EXCEEDED");
  }
  return name;
}

[[noreturn]] void fail_missing(const char* what, const std::string& name) {
  throw ApiError(fmt::format("{} {} does not exist", what, quote(name)), "RESOURCE_DOES_NOT_EXIST",
                 404);
}

}  // namespace

Secrets::Scope& Secrets::scope_of(const Json& request) {
  const auto found = scopes_.find(text_in(request, "scope"));
  if (found == scopes_.end()) fail_missing("Scope", text_in(request, "scope"));
  return found->second;
}

Json Secrets::create_scope(const Json& request) {
  if (!scopes_.try_emplace(new_name(request, "scope", scopes_.size())).second) {
    throw ApiError("The scope already exists", "RESOURCE_ALREADY_EXISTS");
  }
  return Json::object();
}

Json Secrets::list_scopes(const Json& /*request*/) {
  Json listed = Json::array();
  for (const auto& [name, scope] : scopes_) {
    listed.push_back({{"name", name}, {"backend_type", "DATABRICKS"}});
  }
  return {{"scopes", std::move(listed)}};
}

Json Secrets::delete_scope(const Json& request) {
  scope_of(request);
  scopes_.erase(text_in(request, "scope"));
  return Json::object();
}

Json Secrets::put(const Json& request) {
  Scope& scope = scope_of(request);
  const std::string key =
      new_name(request, "key", scope.size() - scope.count(text_in(request, "key")));
  std::string value = request.contains("bytes_value")
                          ? arrow::util::base64_decode(text_in(request, "bytes_value")).ValueOr("")
                          : text_in(request, "string_value");
  scope[key] = {std::move(value), time_now()};
  return Json::object();
}

Json Secrets::list(const Json& request) {
  Json listed = Json::array();
  for (const auto& [key, secret] : scope_of(request)) {
    listed.push_back({{"key", key}, {"last_updated_timestamp", secret.updated}});
  }
  return {{"secrets", std::move(listed)}};
}

Json Secrets::remove(const Json& request) {
  const std::string key = text_in(request, "key");
  if (scope_of(request).erase(key) == 0) fail_missing("Secret", key);
  return Json::object();
}

Json Secrets::resolved(Json values) const {
  constexpr std::string_view kStart = "{{secrets/";
  for (Json& value : values) {
    const std::string text = value;
    if (!text.starts_with(kStart) || !text.ends_with("}}")) continue;
    const std::string path = text.substr(kStart.size(), text.size() - kStart.size() - 2);
    const auto scope = scopes_.find(path.substr(0, path.find('/')));
    const std::string key = path.substr(path.find('/') + 1);
    if (scope == scopes_.end() || !scope->second.contains(key)) fail_missing("Secret", path);
    const std::string& secret = scope->second.at(key).value;
    if (!is_utf8(secret)) fail("the secret {} is not text", quote(path));
    value = secret;
  }
  return values;
}

}  // namespace tidemill::emulator
