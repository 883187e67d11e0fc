#include "cli/serving_commands.h"
#include "base/environment.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/text_reports.h"
#include "dense/runtime.h"
#include "model/checkpoint.h"
#include "model/generation_writer.h"
#include "net/secret.h"

namespace tidemill::cli {

using model::Json;
using registry::Store;

void ExportCommand::run() const {
  Progress progress(quiet);
  const io::Location destination(out);
  model::check_destination(destination, model::Format::kExport);
  const std::optional<io::Dataset> sample = optional_dataset(data);
  const auto loaded = model::load_checkpoint(io::Location(model), options.threads, maker);
  print(model::export_model(*loaded, destination, sample ? &*sample : nullptr, options,
                            dense::compile, progress),
        export_text);
}

void PublishCommand::run() const {
  Progress progress(quiet);
  const std::optional<io::Dataset> gate = optional_dataset(data);
  print(registry::publish(*Store::open(url()), io::Location(exported), gate ? &*gate : nullptr,
                          options, dense::compile, progress),
        publication_text);
}

void RollbackCommand::run() const {
  print(registry::rollback(*Store::open(url()), name, version, force), publication_text);
}

void ReleaseCommand::run() const {
  print(registry::release(*Store::open(url()), name), publication_text);
}

void VersionsCommand::run() const {
  print(registry::versions(*Store::open(url()), name), versions_text);
}

void ServeCommand::run() const {
  serve::ServeOptions settings = options;
  settings.token = net::read_token(token_file, "TIDEMILL_TOKEN");
  settings.home = home_folder(home);
  if (options.online && options.online->find('@') != std::string::npos) {
    fail("others can read a command line, so put the password in $TIDEMILL_REDIS_PASSWORD");
  }
  if (model) settings.models.emplace_back("default", *model);
  for (const std::string& named : named_models) {
    const size_t equals = named.find('=');
    if (equals == std::string::npos) fail("--model takes NAME=EXPORT, not {}", quote(named));
    settings.models.emplace_back(named.substr(0, equals), named.substr(equals + 1));
  }
  if (registry || settings.models.empty() || !settings.names.empty()) settings.registry = url();
  start_log();
  serve::serve(settings, [this](const Json& report) {
    if (json) print(report, nullptr);
  });
}

}  // namespace tidemill::cli
