#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "events/event.h"
#include "events/store.h"

// Apps, their channels and their access keys.
namespace tidemill::events {

// An app's main log has the empty name.
struct LogName {
  std::string app;
  std::string channel;
};

struct NewKey {
  // The only events that it may send. Empty for all.
  std::vector<std::string> event_names;
  // One that clients already have. Otherwise it is drawn.
  std::optional<std::string> key;
};

// The reports of these two are the only place where a key is ever shown.
Json new_app(Store& store, const std::string& name, const NewKey& key);
Json new_key(Store& store, const std::string& app, const NewKey& key);
Json list_apps(Store& store);
// By the id that list_apps() shows.
Json delete_key(Store& store, const std::string& app, const std::string& id);
// Without a channel, the app and all that it has.
Json delete_events(Store& store, const LogName& name);

struct Grant {
  int64_t app = 0;
  std::vector<std::string> event_names;

  bool allows(std::string_view event_name) const;
};
std::optional<Grant> find_grant(Database& database, std::string_view key);

// These two throw a Refusal that lists what there is.
int64_t app_id(Database& database, const std::string& name);
int64_t log_id(Database& database, const LogName& name);

// The time from which cleaning has removed nothing. INT64_MIN if it never has.
int64_t whole_from(Database& database, const std::string& app);

void check_channel(std::string_view channel);
std::optional<int64_t> find_log(Database& database, int64_t app, std::string_view channel);
// In a transaction that writes.
int64_t find_or_make_log(Database& database, int64_t app, std::string_view channel);
// By channel.
std::map<std::string, int64_t> logs_of(Database& database, int64_t app);

}  // namespace tidemill::events
