#include "serve/serve.h"

#include <malloc.h>
#include <spdlog/spdlog.h>

#include <future>
#include <nlohmann/json.hpp>

#include "base/pause.h"
#include "base/text.h"
#include "dense/runtime.h"
#include "io/find_files.h"
#include "model/export.h"
#include "model/exported_model.h"
#include "model/load.h"
#include "serve/feature_routes.h"
#include "serve/scoring_routes.h"
#include "serve/status_routes.h"

namespace tidemill::serve {
namespace {

using std::chrono::milliseconds;

std::shared_ptr<ServedModel> load_fixed(const std::string& name, const io::Location& folder,
                                        int threads, ScoreLog* log) {
  if (folder.info().kind == io::Location::Kind::kFolder &&
      folder.child(io::kModelManifest).info().kind == io::Location::Kind::kMissing) {
    fail("{} is not a model: it has no {}; for a registry, use --watch", folder.name(),
         io::kModelManifest);
  }
  const auto model = model::load_predictor(folder, 0, nullptr, dense::compile);
  if (dynamic_cast<const model::Network*>(model.get()) != nullptr) {
    fail(
        "{} is a network's checkpoint; serve its export, from `tidemill export` or for a module of "
        "your own from model.export()",
        folder.name());
  }
  const auto* const exported = dynamic_cast<const model::ExportedModel*>(model.get());
  std::string version = exported != nullptr ? exported->version : "";
  if (version.empty()) version = model::Generation(folder).checksum();
  model::check_version(version);
  spdlog::info("{}: serving version {}", name, version);
  return std::make_shared<ServedModel>(name, std::move(version), model, threads, log);
}

std::vector<std::string> checked_names(const ServeOptions& options) {
  std::vector<std::string> fixed;
  for (const auto& [name, folder] : options.models) {
    if (std::ranges::count(fixed, name) + std::ranges::count(options.names, name) > 0) {
      fail("two models are named {}", quote(name));
    }
    registry::check_name(fixed.emplace_back(name));
  }
  std::ranges::for_each(options.names, registry::check_name);
  return fixed;
}

// A load cannot be interrupted, and its result is no longer wanted.
void stop_watching(std::unique_ptr<Watcher> watcher) {
  std::future<void> stopped = std::async(std::launch::async, [&] { watcher.reset(); });
  if (stopped.wait_for(std::chrono::seconds(2)) == std::future_status::timeout) std::_Exit(0);
}

}  // namespace

void serve(const ServeOptions& options, const std::function<void(const model::Json&)>& ready) {
  // Otherwise each large answer takes its pages from the kernel anew.
  mallopt(M_MMAP_THRESHOLD, 2 << 20);  // NOLINT(concurrency-mt-unsafe)
  mallopt(M_TRIM_THRESHOLD, 8 << 20);  // NOLINT(concurrency-mt-unsafe)
  std::vector<std::string> fixed = checked_names(options);
  if (!(options.log_interval >= 0.1 && options.log_interval <= 3600)) {
    fail("log_interval must be from 0.1 to 3600 seconds, not {}", options.log_interval);
  }
  std::unique_ptr<registry::Store> store =
      options.registry ? registry::Store::open(*options.registry) : nullptr;
  FeatureSource features(features::OnlineStore::open(options.online, options.home));
  net::Server server(options);
  FeatureRoutes feast(features, options.home, options.project, server.threads());
  std::unique_ptr<ScoreLog> log;
  if (options.log) {
    log = std::make_unique<ScoreLog>(io::Location(*options.log),
                                     milliseconds(static_cast<int>(1000 * options.log_interval)));
  }
  Catalog catalog;
  for (const auto& [name, folder] : options.models) {
    catalog.install(name, load_fixed(name, io::Location(folder), server.threads(), log.get()));
  }
  std::unique_ptr<Watcher> watcher;
  if (store) {
    watcher = std::make_unique<Watcher>(
        std::move(store), catalog,
        Watcher::Settings{options.names, std::move(fixed), server.threads(), log.get()});
  }

  ScoringRoutes scoring(catalog, features, server.threads());
  const StatusRoutes status{server, catalog, watcher.get(), log.get()};
  std::vector<net::Route> routes = scoring.routes();
  std::ranges::copy(feast.routes(), std::back_inserter(routes));
  std::ranges::copy(status.routes(), std::back_inserter(routes));
  std::jthread announcer;
  server.run(std::move(routes), [&] {
    announcer = std::jthread([&](const std::stop_token& stop) {
      while (status.starting() && !stop.stop_requested()) pause_for(milliseconds(2), stop);
      spdlog::info("Listening on {}", server.url());
      model::Json report = {{"url", server.url()}, {"port", server.port()}};
      report.update(catalog.report());
      try {
        ready(report);
      } catch (const Error& error) {
        spdlog::warn("{}", error.what());
      }
    });
  });
  announcer = {};
  if (log) log->close();
  stop_watching(std::move(watcher));
  spdlog::info("Stopped");
}

}  // namespace tidemill::serve
