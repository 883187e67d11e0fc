#include "events/apps.h"

#include <openssl/sha.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/short_text.h"
#include "base/text.h"
#include "base/times.h"

namespace tidemill::events {
namespace {

constexpr size_t kMaxChannels = 256;
constexpr size_t kKeyIdDigits = 12;

// Random, so that nothing cached for a deleted app or channel is ever taken for a new one's.
int64_t new_id() { return ShortText::read<int64_t>(random_bytes(8).data()) & INT64_MAX; }

// Keys are long and random, so a slow hash would add nothing.
std::string digest_of(std::string_view key) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const uint8_t*>(key.data()), key.size(),
         reinterpret_cast<uint8_t*>(digest.data()));
  return hexadecimal(digest);
}

void check_app_name(const std::string& name) {
  if (name.empty() || name.size() > 128 || !is_utf8(name) ||
      std::ranges::any_of(name, [](unsigned char c) { return c < ' '; })) {
    throw Refusal("an app's name must be 1 to 128 bytes of plain text, not " + quote(name));
  }
}

std::map<std::string, int64_t> all_apps(Database& database) {
  std::map<std::string, int64_t> apps;
  database.run("SELECT name, id FROM tidemill_apps", {},
               [&](const Row& row) { apps.emplace(row.text(0), row.number(1)); });
  return apps;
}

std::string names_in(const std::map<std::string, int64_t>& named) {
  std::vector<std::string> names;
  for (const auto& [name, id] : named) {
    if (!name.empty()) names.push_back(name);
  }
  return names.empty() ? "none" : list_names(names);
}

Json add_key(Database& database, const std::string& app, const NewKey& wanted) {
  const std::string key = wanted.key.value_or(hexadecimal(random_bytes(32)));
  if (key.size() < 16) throw Refusal("an access key must have 16 characters or more");
  if (find_grant(database, key)) throw Refusal("that access key is already in use");
  for (const std::string& name : wanted.event_names) {
    if (name.empty() || !is_utf8(name)) throw Refusal(quote(name) + " is no event's name");
  }
  const std::string digest = digest_of(key);
  const Json names = wanted.event_names;
  database.run("INSERT INTO tidemill_keys VALUES ($1, $2, $3, $4)",
               {digest, app_id(database, app), names.dump(), time_now()});
  return {{"app", app},
          {"accessKey", key},
          {"keyId", digest.substr(0, kKeyIdDigits)},
          {"events", names}};
}

Json describe(Database& database, const std::string& name, int64_t app) {
  Json channels = Json::array();
  int64_t total = 0;
  for (const auto& [channel, log] : logs_of(database, app)) {
    database.run(
        "SELECT CAST(COALESCE(SUM(events), 0) AS BIGINT) FROM tidemill_segments WHERE log = $1",
        {log}, [&, &called = channel](const Row& row) {
          total += row.number(0);
          if (!called.empty()) channels.push_back({{"name", called}, {"events", row.number(0)}});
        });
  }
  Json keys = Json::array();
  database.run(
      "SELECT digest, event_names, created FROM tidemill_keys WHERE app = $1 ORDER BY created",
      {app}, [&](const Row& row) {
        keys.push_back({{"keyId", row.text(0).substr(0, kKeyIdDigits)},
                        {"events", Json::parse(row.text(1))},
                        {"created", time_text(row.number(2))}});
      });
  Json cleans = Json::array();
  database.run("SELECT made FROM tidemill_cleans WHERE app = $1 ORDER BY number", {app},
               [&](const Row& row) { cleans.push_back(time_text(row.number(0))); });
  const int64_t whole = whole_from(database, name);
  return {{"name", name},
          {"events", total},
          {"wholeFrom", whole == INT64_MIN ? Json() : Json(time_text(whole))},
          {"cleans", cleans},
          {"channels", channels},
          {"keys", keys}};
}

}  // namespace

Json new_app(Store& store, const std::string& name, const NewKey& key) {
  check_app_name(name);
  const Store::Connection database = store.connect_or_create();
  Transaction transaction(*database, Database::Access::kWrite);
  if (all_apps(*database).contains(name)) {
    throw Refusal(
        fmt::format("the app {} exists; `events key new` gives it another key", quote(name)));
  }
  const int64_t app = new_id();
  database->run("INSERT INTO tidemill_apps VALUES ($1, $2, $3)", {app, name, INT64_MIN});
  find_or_make_log(*database, app, "");
  Json report = add_key(*database, name, key);
  transaction.commit();
  return report;
}

Json new_key(Store& store, const std::string& app, const NewKey& key) {
  const Store::Connection database = store.connect();
  Transaction transaction(*database, Database::Access::kWrite);
  Json report = add_key(*database, app, key);
  transaction.commit();
  return report;
}

Json list_apps(Store& store) {
  const Store::Connection database = store.connect();
  const Transaction transaction(*database, Database::Access::kRead);
  Json apps = Json::array();
  for (const auto& [name, app] : all_apps(*database)) {
    apps.push_back(describe(*database, name, app));
  }
  return {{"apps", apps}};
}

Json delete_key(Store& store, const std::string& app, const std::string& id) {
  const Store::Connection database = store.connect();
  Transaction transaction(*database, Database::Access::kWrite);
  const int64_t owner = app_id(*database, app);
  if (id.size() != kKeyIdDigits || id.find_first_not_of("0123456789abcdef") != std::string::npos ||
      !database->number("DELETE FROM tidemill_keys WHERE app = $1 AND digest LIKE $2 RETURNING app",
                        {owner, id + "%"})) {
    // It may be the key itself, so it is not shown.
    throw Refusal(
        fmt::format("{} has no key with that id; `events app list` shows the ids", quote(app)));
  }
  transaction.commit();
  return {{"app", app}, {"keyId", id}};
}

Json delete_events(Store& store, const LogName& name) {
  const Store::Connection database = store.connect();
  Transaction transaction(*database, Database::Access::kWrite);
  if (name.channel.empty()) {
    database->run("DELETE FROM tidemill_apps WHERE id = $1", {app_id(*database, name.app)});
  } else {
    database->run("DELETE FROM tidemill_logs WHERE id = $1", {log_id(*database, name)});
  }
  transaction.commit();
  return {{"app", name.app}, {"channel", name.channel.empty() ? Json() : Json(name.channel)}};
}

bool Grant::allows(std::string_view event_name) const {
  return event_names.empty() || std::ranges::find(event_names, event_name) != event_names.end();
}

std::optional<Grant> find_grant(Database& database, std::string_view key) {
  std::optional<Grant> grant;
  database.run("SELECT app, event_names FROM tidemill_keys WHERE digest = $1", {digest_of(key)},
               [&](const Row& row) {
                 grant = {row.number(0), Json::parse(row.text(1)).get<std::vector<std::string>>()};
               });
  return grant;
}

int64_t app_id(Database& database, const std::string& name) {
  const std::map<std::string, int64_t> apps = all_apps(database);
  if (const auto found = apps.find(name); found != apps.end()) return found->second;
  throw Refusal(fmt::format("there is no app {}; the store has: {}", quote(name), names_in(apps)));
}

int64_t log_id(Database& database, const LogName& name) {
  const std::map<std::string, int64_t> logs = logs_of(database, app_id(database, name.app));
  if (const auto found = logs.find(name.channel); found != logs.end()) return found->second;
  throw Refusal(fmt::format("{} has no channel {}; it has: {}", quote(name.app),
                            quote(name.channel), names_in(logs)));
}

int64_t whole_from(Database& database, const std::string& app) {
  return database
      .number(
          "SELECT MAX(whole_from) FROM (SELECT whole_from FROM tidemill_apps WHERE id = $1"
          " UNION SELECT whole_from FROM tidemill_cleans WHERE app = $1) AS bounds",
          {app_id(database, app)})
      .value_or(INT64_MIN);
}

void check_channel(std::string_view channel) {
  const auto fits = [](char c) {
    return c == '-' || (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
  };
  if (channel.size() > 16 || !std::ranges::all_of(channel, fits)) {
    throw Refusal("a channel's name is 1 to 16 letters, digits and hyphens, not " + quote(channel));
  }
}

std::optional<int64_t> find_log(Database& database, int64_t app, std::string_view channel) {
  check_channel(channel);
  return database.number("SELECT id FROM tidemill_logs WHERE app = $1 AND channel = $2",
                         {app, channel});
}

int64_t find_or_make_log(Database& database, int64_t app, std::string_view channel) {
  if (const std::optional<int64_t> found = find_log(database, app, channel)) return *found;
  if (logs_of(database, app).size() > kMaxChannels) {
    throw Refusal(fmt::format("an app may have at most {} channels", kMaxChannels));
  }
  const int64_t log = new_id();
  database.run("INSERT INTO tidemill_logs VALUES ($1, $2, $3, 0, 0)", {log, app, channel});
  return log;
}

std::map<std::string, int64_t> logs_of(Database& database, int64_t app) {
  std::map<std::string, int64_t> logs;
  database.run("SELECT channel, id FROM tidemill_logs WHERE app = $1", {app},
               [&](const Row& row) { logs.emplace(row.text(0), row.number(1)); });
  return logs;
}

}  // namespace tidemill::events
