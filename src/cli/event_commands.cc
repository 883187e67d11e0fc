#include "cli/event_commands.h"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/times.h"
#include "base/units.h"
#include "cli/event_reports.h"
#include "events/export.h"
#include "events/properties.h"
#include "events/writing.h"
#include "io/json_format.h"
#include "io/output.h"
#include "net/secret.h"

namespace tidemill::cli {
namespace {

std::optional<int64_t> time_of(std::string_view name, const std::optional<std::string>& text) {
  return text ? std::optional(time_setting(name, *text)) : std::nullopt;
}

}  // namespace

void NewKeyCommand::run() const {
  events::Store opened = store();
  events::NewKey key{event_names};
  if (key_file) key.key = net::read_token(key_file, "");
  print((with_app ? events::new_app : events::new_key)(opened, log.app, key), new_key_text);
}

void DeleteKeyCommand::run() const {
  events::Store opened = store();
  print(events::delete_key(opened, log.app, id), deletion_text);
}

void ListAppsCommand::run() const {
  events::Store opened = store();
  print(events::list_apps(opened), apps_text);
}

void DeleteAppCommand::run() const {
  events::Store opened = store();
  events::log_id(*opened.connect(), log);
  if (!force) fail("this deletes events for good, archives too; add --force to go on");
  print(events::delete_events(opened, log), deletion_text);
}

void ImportEventsCommand::run() const {
  events::Store opened = store();
  Progress progress(quiet);
  print(events::import_events(opened, log, data, progress), import_text);
}

void ExportEventsCommand::run() const {
  events::Store opened = store();
  const io::Location destination(out);
  if (json && destination.is_standard_stream()) fail("--json needs --out");
  Progress progress(quiet || (destination.is_standard_stream() && ::isatty(STDOUT_FILENO) != 0));
  const events::Filter filter{time_of("--start", start).value_or(INT64_MIN),
                              time_of("--until", until).value_or(INT64_MAX), event_names};
  const int64_t count = events::export_events(opened, log, filter, destination, progress);
  if (destination.is_standard_stream()) return;
  progress.note(fmt::format("Wrote {} events to {}", format_count(count), destination.name()));
  if (json) print({{"events", count}, {"out", destination.name()}}, nullptr);
}

void PropertiesCommand::run() const {
  events::Store opened = store();
  Progress progress(quiet);
  std::string text = "{";
  for (const events::Entity& entity :
       events::read_entities(opened, log, entity_type, time_of("--at", at), progress)) {
    if (text.size() > 1) text += json ? "," : ",\n ";
    io::append_quoted(text, entity.id);
    text.append(":") += entity.properties;
  }
  io::write_file(io::Location("-"), text += "}\n");
}

events::CleanOptions CleaningCommand::cleaning() const {
  events::CleanOptions options;
  if (keep_archive) options.keep_archive = duration_setting("--keep-archive", *keep_archive);
  return options;
}

void CleanCommand::run() const {
  events::Store opened = store();
  events::CleanOptions options = cleaning();
  options.now = time_of("--now", now);
  options.dry_run = dry_run;
  Progress progress(quiet);
  const events::Engine read = events::read_engine(engine);
  if (read.window.changes_nothing()) {
    progress.note("Nothing is cleaned, since datasource.params.eventWindow asks for nothing");
  }
  print(events::clean(opened, read, options, progress), clean_text);
}

void UndoCommand::run() const {
  events::Store opened = store();
  Progress progress(quiet);
  print(events::undo(opened, log.app, progress), undo_text);
}

void ServeEventsCommand::run() const {
  serve::EventServerOptions settings = options;
  settings.store = events::store_url(url, home);
  settings.token = net::read_token(token_file, "TIDEMILL_TOKEN");
  settings.cleaning = cleaning();
  if (clean_every) settings.clean_every = duration_setting("--clean-every", *clean_every);
  for (const std::string& path : engines) settings.engines.push_back(events::read_engine(path));
  start_log();
  serve::serve_events(settings, [this](const events::Json& report) {
    if (json) print(report, nullptr);
  });
}

}  // namespace tidemill::cli
