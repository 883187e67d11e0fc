#include "cli/command_line.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>
#include <new>

#include "cli/arguments.h"
#include "cli/python_command.h"

namespace tidemill::cli {
namespace {

struct PythonCommand {
  const char* name;
  const char* module;
  const char* help;
};

constexpr std::array<PythonCommand, 7> kPythonCommands = {{
    {"features", "tidemill.features.command",
     "Declare and ingest features, and make training sets"},
    {"jobs", "tidemill.jobs.command",
     "Start and stop ingestion and retrieval, here or on Databricks"},
    {"run", "tidemill.pipeline.run_command", "Run what has changed in a pipeline"},
    {"connections", "tidemill.pipeline.connections_command",
     "List and test a pipeline's connections"},
    {"experiments", "tidemill.experiment.command",
     "Retrain period by period, and list the periods"},
    {"report", "tidemill.report.command", "Write a page about a model or an experiment"},
    {"init", "tidemill.starter", "Start a project from the example"},
}};

int run(std::vector<std::string> arguments, model::NetworkMaker& maker) {
  CLI::App app("Tidemill trains, scores and serves click-through and ranking models.", "tidemill");
  app.set_version_flag("--version", "tidemill " TIDEMILL_VERSION);
  app.footer("Example:\n  tidemill train clicks.csv --label click --out model/");
  app.require_subcommand(0, 1);
  app.failure_message([](const CLI::App*, const CLI::Error& error) {
    return fmt::format("tidemill: {} (see --help)\n", error.what());
  });
  add_model_commands(app, maker);
  add_serving_commands(app, maker);
  add_event_commands(app);
  add_emulator_command(app);
  for (const PythonCommand& command : kPythonCommands) {
    app.add_subcommand(command.name, command.help);
    if (!arguments.empty() && arguments.front() == command.name) {
      run_in_python(command.module, {arguments.begin() + 1, arguments.end()});
    }
  }
  try {
    std::ranges::reverse(arguments);
    app.parse(arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (!app.get_subcommands().empty()) return 0;
  std::cerr << app.help();
  return 2;
}

}  // namespace

int run_command_line(std::vector<std::string> arguments, model::NetworkMaker& maker) {
  // A file size limit then fails the write, and is reported like a full disk.
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  // Python chooses to ignore this, but `| head` should end us quietly.
  std::ignore = std::signal(SIGPIPE, SIG_DFL);
  try {
    return run(std::move(arguments), maker);
  } catch (const std::bad_alloc&) {
    std::cerr << "tidemill: out of memory; --max-memory or --min-count keeps the table smaller\n";
  } catch (const std::exception& error) {
    std::cerr << "tidemill: " << error.what() << '\n';
  }
  return 1;
}

}  // namespace tidemill::cli
