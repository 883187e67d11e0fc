#include "cli/arguments.h"
#include "cli/serving_commands.h"

namespace tidemill::cli {
namespace {

constexpr const char* kRegistryHelp = "A folder, an s3:// URL or consul://host:port/prefix";

void add_home(CLI::App& parser, RegistryCommand& command) {
  add(parser, "--home", command.home, "DIR",
      "Holds the default registry and features (default: $TIDEMILL_HOME, or .tidemill)");
}

void add_registry(CLI::App& parser, RegistryCommand& command) {
  add(parser, "--to", command.registry, "REGISTRY", kRegistryHelp);
  add_home(parser, command);
}

void add_name(CLI::App& parser, std::string& name) {
  add(parser, "--name", name, "NAME", "The name that it is served under")->required();
}

void add_export(CLI::App& app, model::NetworkMaker& maker) {
  const auto [parser, command] = add_command<ExportCommand>(
      app, &maker, "export", "Write a model in the form that is served, and check it",
      "tidemill export model/ --out export/ --sample tomorrow.csv");
  model::ExportOptions& o = command.options;
  add_model(parser, command.model);
  add(parser, "--out", command.out, "DIR", "Where to write the export")->required();
  add(parser, "--bits", o.bits, "N", "Of each weight in a vector: 32 (the default) or 8");
  add(parser, "--version", o.version, "V", "A version for publish and serve to go by");
  add(parser, "--sample", command.data, "DATA", "Also check it on the first rows of this data")
      ->allow_extra_args(false);
  add(parser, "--tolerance", o.tolerance, "D",
      "How far a score may be from the model's (default: 1e-5, or 0.05 with 8 bits)");
  add_data_options(parser, o);
}

void add_publish(CLI::App& app) {
  const auto [parser, command] = add_command<PublishCommand>(
      app, nullptr, "publish", "Make an export the live version of a model",
      "tidemill publish export/ --name clicks --version 2027-01-02 --to registry/");
  registry::PublishOptions& o = command.options;
  add(parser, "EXPORT", command.exported, "", "An export's folder or URL")->required();
  add_name(parser, o.name);
  add(parser, "--version", o.version, "V",
      "Later than the live one, as v10 is than v9 (default: the export's)");
  add_registry(parser, command);
  parser.add_flag("--force", o.force, "Replace the live version even if this one is not later");
  add(parser, "--keep", o.keep, "N", "Versions whose files a folder keeps (default: 10)");
  CLI::Option* const gate =
      add(parser, "--gate", command.data, "DATA",
          "Refuse it if it is worse than the live version on these labelled rows")
          ->allow_extra_args(false);
  add(parser, "--gate-metric", o.gate_metric, "NAME", "log_loss (the default) or auc")->needs(gate);
  add(parser, "--gate-tolerance", o.gate_tolerance, "D", "How much worse it may be (default: 0)")
      ->needs(gate);
  add_data_options(parser, o);
}

void add_rollback(CLI::App& app) {
  const auto [parser, command] = add_command<RollbackCommand>(
      app, nullptr, "rollback", "Return to the version before, and hold further publishing",
      "tidemill rollback --name clicks --to registry/");
  add_name(parser, command.name);
  add_registry(parser, command);
  add(parser, "--version", command.version, "V", "Return to this earlier version instead");
  parser.add_flag("--force", command.force, "Do not check that its files are still there");
}

void add_release(CLI::App& app) {
  const auto [parser, command] = add_command<ReleaseCommand>(
      app, nullptr, "release", "Allow publishing again after a rollback",
      "tidemill release --name clicks --to registry/");
  add_name(parser, command.name);
  add_registry(parser, command);
}

void add_versions(CLI::App& app) {
  const auto [parser, command] =
      add_command<VersionsCommand>(app, nullptr, "versions", "List what has been published",
                                   "tidemill versions --name clicks --to registry/");
  add(parser, "--name", command.name, "NAME", "Only this model");
  add_registry(parser, command);
}

void add_serve(CLI::App& app) {
  const auto [parser, command] = add_command<ServeCommand>(
      app, nullptr, "serve", "Score and rank over HTTP, and swap in new versions",
      "tidemill serve --watch registry/ --port 8080 --log scored/");
  serve::ServeOptions& o = command.options;
  o.port = 8080;
  add(parser, "MODEL", command.model, "", "An export to serve as `default`");
  add(parser, "--model", command.named_models, "NAME=EXPORT", "Another to serve; may be repeated")
      ->allow_extra_args(false);
  add(parser, "--watch", command.registry, "REGISTRY", kRegistryHelp);
  add_list(parser, "--name", o.names, "Of the registry's models, serve only these");
  add_home(parser, command);
  add_server_options(parser, o);
  add(parser, "--token-file", command.token_file, "FILE",
      "Holds the token that clients must send (default: $TIDEMILL_TOKEN, if set)");
  add(parser, "--online", o.online, "URL",
      "The online feature store (default: $TIDEMILL_ONLINE_STORE, or the home's)");
  add(parser, "--project", o.project, "NAME", "Of the feature sets (default: default)");
  add(parser, "--log", o.log, "DIR", "Write features and scores to Parquet files here");
  add(parser, "--log-interval", o.log_interval, "SECONDS",
      "How long a row waits for its file (default: 10)");
}

}  // namespace

void add_serving_commands(CLI::App& app, model::NetworkMaker& maker) {
  add_export(app, maker);
  add_publish(app);
  add_rollback(app);
  add_release(app);
  add_versions(app);
  add_serve(app);
}

}  // namespace tidemill::cli
