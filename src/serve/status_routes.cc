#include "serve/status_routes.h"

#include <nlohmann/json.hpp>

#include "model/model_json.h"

namespace tidemill::serve {
namespace {

constexpr std::string_view kOpenApi =
#include "openapi.inc"
    ;

}  // namespace

std::vector<net::Route> StatusRoutes::routes() const {
  return {
      {"GET", "/health", std::bind_front(&StatusRoutes::health, this, false),
       /*needs_token=*/false},
      {"GET", "/ready", std::bind_front(&StatusRoutes::health, this, true), /*needs_token=*/false},
      {"GET", "/metrics", std::bind_front(&StatusRoutes::metrics, this)},
      {"GET", "/v1/models",
       [this](net::Exchange& exchange) {
         exchange.reply({200, model::to_text(catalog.report())});
       }},
      {"GET", "/openapi.json",
       [](net::Exchange& exchange) { exchange.reply({200, std::string(kOpenApi)}); }}};
}

bool StatusRoutes::starting() const {
  // Once over, it stays over: a name that is published later must not take the server out of use.
  if (!started && !(watcher != nullptr && watcher->starting()) && catalog.health().starting == 0) {
    started = true;
  }
  return !started;
}

void StatusRoutes::health(bool needs_model, net::Exchange& exchange) const {
  const bool waiting = starting();
  Catalog::Health health = catalog.health();
  if (watcher != nullptr) health.problems.push_back(watcher->problem());
  if (log != nullptr) health.problems.push_back(log->problem());
  std::erase(health.problems, "");
  const bool well = health.problems.empty();
  const bool usable = !waiting && ((well && !needs_model) || health.serving > 0);
  model::Json json = {{"status", waiting  ? "starting"
                                 : well   ? (health.serving > 0 ? "ok" : "empty")
                                 : usable ? "degraded"
                                          : "unavailable"}};
  // They name paths and hosts.
  if (exchange.authorized()) json["problems"] = health.problems;
  exchange.reply({usable ? 200 : 503, model::to_text(json)});
}

void StatusRoutes::metrics(net::Exchange& exchange) const {
  net::MetricsText text;
  server.add_metrics(text);
  catalog.add_metrics(text);
  if (watcher != nullptr) watcher->add_metrics(text);
  if (log != nullptr) log->add_metrics(text);
  exchange.reply({200, text.text(), net::MetricsText::kContentType});
}

}  // namespace tidemill::serve
