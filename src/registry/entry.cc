#include "registry/entry.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "model/export.h"

namespace tidemill::registry {
namespace {

constexpr int kFormatVersion = 1;

Release release_from_json(const Json& json) {
  const Json& version = json.at("version");
  Release release{version.is_number() ? version.dump() : version.get<std::string>(),
                  json.at("path"), json.value("checksum", ""), json.value("published", ""),
                  json.value("rolled_back", "")};
  model::check_version(release.version);
  return release;
}

// Takes one character, or a whole number without its leading zeros, off the front.
std::string_view take_token(std::string_view& text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  std::string_view token = text.substr(0, std::max<size_t>(digits, 1));
  text.remove_prefix(token.size());
  while (token.size() > 1 && token.starts_with('0')) token.remove_prefix(1);
  return token;
}

}  // namespace

std::vector<Release> Entry::standing() const {
  std::vector<Release> releases(history.rbegin(), history.rend());
  std::erase_if(releases, [](const Release& release) { return !release.rolled_back.empty(); });
  return releases;
}

bool is_name(std::string_view name) {
  const auto fits = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '.' || c == '_' || c == '-';
  };
  return !name.empty() && name.size() <= 128 && !name.starts_with('.') &&
         std::ranges::all_of(lower(name), fits);
}

void check_name(std::string_view name) {
  if (is_name(name)) return;
  fail("a model's name is up to 128 letters, digits, '_', '-' and inner '.', and not {}",
       quote(name));
}

// strverscmp() takes digits after a zero for a fraction, and so puts 010 before 09.
bool is_later(const std::string& version, const std::string& than) {
  std::string_view left = version;
  std::string_view right = than;
  while (!left.empty() && !right.empty()) {
    const std::string_view a = take_token(left);
    const std::string_view b = take_token(right);
    if (all_digits(a) && all_digits(b) && a.size() != b.size()) return a.size() > b.size();
    if (a != b) return a > b;
  }
  return !left.empty();
}

Json entry_to_json(const Entry& entry) {
  const Release live = entry.live();
  // The first five are MindAlpha's.
  Json json = {
      {"name", entry.name},      {"service", entry.name + "-service"},  {"path", live.path},
      {"version", live.version}, {"util_cmd", "aws s3 cp --recursive"}, {"format", kFormatVersion},
      {"held", entry.held}};
  for (const Release& release : entry.history) {
    Json& listed = json["history"].emplace_back(Json{{"version", release.version},
                                                     {"path", release.path},
                                                     {"checksum", release.checksum},
                                                     {"published", release.published}});
    if (!release.rolled_back.empty()) listed["rolled_back"] = release.rolled_back;
  }
  return json;
}

Entry parse_entry(std::string_view text, const std::string& name, std::string_view source) {
  Entry entry{name};
  try {
    const Json json = Json::parse(text, [](int depth, Json::parse_event_t, Json&) {
      if (depth > 16) fail("it nests too deeply");
      return true;
    });
    if (const int format = json.value("format", 1); format > kFormatVersion) {
      fail("it has format version {}, and this Tidemill reads up to {}; upgrade Tidemill", format,
           kFormatVersion);
    }
    entry.held = json.value("held", false);
    for (const Json& release : json.value("history", Json::array())) {
      entry.history.push_back(release_from_json(release));
    }
    // Another program may have written the entry, or changed its path and version.
    const Release stated = release_from_json(json);
    const std::vector<Release> standing = entry.standing();
    if (standing.empty() || standing[0].version != stated.version ||
        standing[0].path != stated.path) {
      entry.history.push_back({stated.version, stated.path});
    }
  } catch (const std::exception& error) {
    fail("{} is not a model's entry that can be read: {}", source, error.what());
  }
  return entry;
}

}  // namespace tidemill::registry
