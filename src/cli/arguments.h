#pragma once

#include <CLI/CLI.hpp>
#include <memory>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "net/server.h"

// What the commands' arguments have in common.
namespace tidemill::cli {

template <class Command>
struct Subcommand {
  CLI::App& parser;
  // Lives as long as the parser.
  Command& command;
};

template <class Command>
Subcommand<Command> add_command(CLI::App& app, model::NetworkMaker* maker, const std::string& name,
                                const std::string& summary, const std::string& example) {
  const auto command = std::make_shared<Command>();
  command->maker = maker;
  CLI::App& parser = *app.add_subcommand(name, summary);
  parser.footer("Example:\n  " + example);
  parser.add_flag("--json", command->json, "Print the result as one JSON object");
  parser.add_flag("-q,--quiet", command->quiet, "Print no progress and no notes");
  parser.callback([command] { command->run(); });
  return {parser, *command};
}

template <class Value>
CLI::Option* add(CLI::App& parser, const std::string& name, Value& value, const std::string& kind,
                 const std::string& help) {
  return parser.add_option(name, value, help)->type_name(kind);
}

void add_list(CLI::App& parser, const std::string& name, std::vector<std::string>& names,
              const std::string& help);
void add_model(CLI::App& parser, std::string& path);
// --host, --port and --threads. The port's default is the one that `options` has.
void add_server_options(CLI::App& parser, net::ServerOptions& options);
// How data is laid out, and --threads.
void add_data_options(CLI::App& parser, model::DataOptions& options);

// train, predict, evaluate and inspect.
void add_model_commands(CLI::App& app, model::NetworkMaker& maker);
// export, publish, rollback, release, versions and serve.
void add_serving_commands(CLI::App& app, model::NetworkMaker& maker);
void add_emulator_command(CLI::App& app);
// events, and the commands under it.
void add_event_commands(CLI::App& app);

}  // namespace tidemill::cli
