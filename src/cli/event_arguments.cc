#include "cli/arguments.h"
#include "cli/event_commands.h"

namespace tidemill::cli {
namespace {

template <class Command>
Subcommand<Command> add_store_command(CLI::App& app, const std::string& name,
                                      const std::string& summary, const std::string& example) {
  const Subcommand<Command> added =
      add_command<Command>(app, nullptr, name, summary, "tidemill events " + example);
  add(added.parser, "--store", added.command.url, "URL",
      "An SQLite file or a postgresql:// URL (default: $TIDEMILL_EVENT_STORE)");
  add(added.parser, "--home", added.command.home, "DIR",
      "Holds the default store (default: $TIDEMILL_HOME, or .tidemill)");
  return added;
}

CLI::App& add_group(CLI::App& app, const std::string& name, const std::string& summary,
                    const std::string& example) {
  CLI::App& group = *app.add_subcommand(name, summary);
  group.footer("Example:\n  tidemill events " + example);
  return *group.require_subcommand(1);
}

void add_app(CLI::App& parser, StoreCommand& command, const std::string& option = "--app") {
  add(parser, option, command.log.app, option == "--app" ? "NAME" : "", "The app's name")
      ->required();
}

void add_log(CLI::App& parser, StoreCommand& command, const std::string& option = "--app") {
  add_app(parser, command, option);
  // From a variable that is not set, it would mean the whole app.
  add(parser, "--channel", command.log.channel, "NAME", "A channel, in place of the main log")
      ->check([](const std::string& name) { return name.empty() ? "it is empty" : ""; });
}

void add_key_options(CLI::App& parser, NewKeyCommand& command) {
  add_list(parser, "--events", command.event_names, "Limit the key to these events");
  add(parser, "--key-file", command.key_file, "FILE", "Holds a key that clients already have");
}

void add_keep_archive(CLI::App& parser, CleaningCommand& command) {
  add(parser, "--keep-archive", command.keep_archive, "DURATION",
      "How long this clean and those before can be undone (default: 7 days)");
}

void add_apps(CLI::App& events) {
  CLI::App& apps = add_group(events, "app", "Make, list and delete apps", "app new shop");
  const auto made = add_store_command<NewKeyCommand>(
      apps, "new", "Make an app, and print its first access key", "app new shop");
  made.command.with_app = true;
  add_app(made.parser, made.command, "NAME");
  add_key_options(made.parser, made.command);
  add_store_command<ListAppsCommand>(apps, "list", "List apps, their channels and their keys' ids",
                                     "app list");
  const auto [parser, command] = add_store_command<DeleteAppCommand>(
      apps, "delete", "Delete an app, or one of its channels", "app delete shop --force");
  add_log(parser, command, "NAME");
  parser.add_flag("--force", command.force, "Go on, though it cannot be undone");
}

void add_keys(CLI::App& events) {
  const std::string example = "key new --app shop --events view,buy";
  CLI::App& keys = add_group(events, "key", "Make and revoke access keys", example);
  const auto made = add_store_command<NewKeyCommand>(keys, "new", "Make an access key", example);
  add_app(made.parser, made.command);
  add_key_options(made.parser, made.command);
  const auto [parser, command] = add_store_command<DeleteKeyCommand>(
      keys, "delete", "Revoke an access key at once", "key delete --app shop 3f9a1c07be52");
  add_app(parser, command);
  add(parser, "ID", command.id, "", "As `app list` shows it")->required();
}

void add_import(CLI::App& events) {
  const auto [parser, command] = add_store_command<ImportEventsCommand>(
      events, "import", "Store every event of some files, or none",
      "import --app shop events.jsonl");
  add_log(parser, command);
  add(parser, "FILE", command.data, "", "JSON lines: files, folders, globs, URLs, or - for a pipe")
      ->required();
}

void add_event_export(CLI::App& events) {
  const auto [parser, command] = add_store_command<ExportEventsCommand>(
      events, "export", "Write events as JSON lines or Parquet",
      "export --app shop --out events.jsonl.zst");
  add_log(parser, command);
  add(parser, "--out", command.out, "FILE", "Parquet if it ends in .parquet (default: the screen)");
  add(parser, "--start", command.start, "TIME", "Only events from this time on");
  add(parser, "--until", command.until, "TIME", "Only events before this time");
  add_list(parser, "--events", command.event_names, "Only these events");
}

void add_properties(CLI::App& events) {
  const auto [parser, command] = add_store_command<PropertiesCommand>(
      events, "properties", "Print the properties of every entity of a type",
      "properties --app shop --entity-type item --at 2027-01-02T00:00:00Z");
  add_log(parser, command);
  add(parser, "--entity-type", command.entity_type, "TYPE", "Such as user or item")->required();
  add(parser, "--at", command.at, "TIME", "As they were at this time");
}

void add_clean(CLI::App& events) {
  const auto [parser, command] = add_store_command<CleanCommand>(
      events, "clean", "Remove old events and duplicates, and compress properties",
      "clean engine.json --dry-run");
  add(parser, "ENGINE_JSON", command.engine, "", "Has appName and eventWindow in datasource.params")
      ->required();
  add(parser, "--now", command.now, "TIME", "Count the window back from this time");
  parser.add_flag("--dry-run", command.dry_run, "Report what would go, and change nothing");
  add_keep_archive(parser, command);
}

void add_undo(CLI::App& events) {
  const auto [parser, command] = add_store_command<UndoCommand>(
      events, "undo", "Put back what the latest clean removed", "undo --app shop");
  add_app(parser, command);
}

void add_event_serve(CLI::App& events) {
  const auto [parser, command] = add_store_command<ServeEventsCommand>(
      events, "serve", "Take events over HTTP, as PredictionIO does", "serve --clean engine.json");
  command.options.port = 7070;
  add_server_options(parser, command.options);
  add(parser, "--max-batch", command.options.max_batch, "N", "Events in a request (default: 50)");
  CLI::Option* const clean = add(parser, "--clean", command.engines, "ENGINE_JSON",
                                 "Clean this app on a schedule; may be repeated")
                                 ->allow_extra_args(false);
  add(parser, "--clean-every", command.clean_every, "DURATION", "(default: 1 hour)")->needs(clean);
  add_keep_archive(parser, command);
  add(parser, "--token-file", command.token_file, "FILE",
      "Holds the token for /metrics (default: $TIDEMILL_TOKEN, if set)");
}

}  // namespace

void add_event_commands(CLI::App& app) {
  CLI::App& events = add_group(app, "events", "Take, keep and clean behaviour events",
                               "import --app shop events.jsonl");
  for (const auto add_to : {add_apps, add_keys, add_import, add_event_export, add_properties,
                            add_clean, add_undo, add_event_serve}) {
    add_to(events);
  }
}

}  // namespace tidemill::cli
