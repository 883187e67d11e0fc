#pragma once

#include "cli/commands.h"
#include "events/apps.h"
#include "serve/event_server.h"

namespace tidemill::cli {

struct StoreCommand : Common {
  std::optional<std::string> url;
  std::optional<std::string> home;
  events::LogName log;

  events::Store store() const { return events::Store(events::store_url(url, home)); }
};

struct NewKeyCommand : StoreCommand {
  bool with_app = false;
  std::vector<std::string> event_names;
  std::optional<std::string> key_file;
  void run() const;
};

struct DeleteKeyCommand : StoreCommand {
  std::string id;
  void run() const;
};

struct ListAppsCommand : StoreCommand {
  void run() const;
};

struct DeleteAppCommand : StoreCommand {
  bool force = false;
  void run() const;
};

struct ImportEventsCommand : StoreCommand {
  void run() const;
};

struct ExportEventsCommand : StoreCommand {
  std::string out = "-";
  std::optional<std::string> start;
  std::optional<std::string> until;
  std::vector<std::string> event_names;
  void run() const;
};

struct PropertiesCommand : StoreCommand {
  std::string entity_type;
  std::optional<std::string> at;
  void run() const;
};

struct CleaningCommand : StoreCommand {
  std::optional<std::string> keep_archive;

  events::CleanOptions cleaning() const;
};

struct CleanCommand : CleaningCommand {
  std::string engine;
  std::optional<std::string> now;
  bool dry_run = false;
  void run() const;
};

struct UndoCommand : StoreCommand {
  void run() const;
};

struct ServeEventsCommand : CleaningCommand {
  std::vector<std::string> engines;
  std::optional<std::string> clean_every;
  std::optional<std::string> token_file;
  serve::EventServerOptions options;
  void run() const;
};

}  // namespace tidemill::cli
