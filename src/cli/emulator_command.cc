#include <nlohmann/json.hpp>

#include "base/environment.h"
#include "cli/arguments.h"
#include "emulator/api.h"
#include "net/secret.h"

namespace tidemill::cli {
namespace {

struct EmulatorCommand : Common {
  emulator::Options options;
  std::optional<std::string> home;
  std::optional<std::string> token_file;

  void run() const {
    emulator::Options settings = options;
    settings.token = net::read_token(token_file, "TIDEMILL_TOKEN");
    settings.folder = home_folder(home) + "/emulator";
    settings.python = environment("TIDEMILL_PYTHON").value_or("");
    start_log();
    emulator::serve(settings, [this](const emulator::Json& report) {
      if (json) print(report, nullptr);
    });
  }
};

}  // namespace

void add_emulator_command(CLI::App& app) {
  const auto [parser, command] = add_command<EmulatorCommand>(
      app, nullptr, "emulator", "Serve Databricks' Jobs and Secrets APIs over local Spark",
      "tidemill emulator --token-file token.txt");
  command.options.port = 8090;
  add_server_options(parser, command.options);
  add(parser, "--token-file", command.token_file, "FILE",
      "Holds the token that clients must send (default: $TIDEMILL_TOKEN)");
  add(parser, "--home", command.home, "DIR",
      "For runs' output (default: $TIDEMILL_HOME, or .tidemill)");
}

}  // namespace tidemill::cli
