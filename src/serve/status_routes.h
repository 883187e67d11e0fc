#pragma once

#include <atomic>
#include <vector>

#include "net/server.h"
#include "serve/catalog.h"
#include "serve/score_log.h"
#include "serve/watcher.h"

namespace tidemill::serve {

// /health, /ready, /metrics, /v1/models and /openapi.json.
struct StatusRoutes {
  const net::Server& server;
  const Catalog& catalog;
  // Either may be null.
  const Watcher* watcher;
  const ScoreLog* log;
  mutable std::atomic<bool> started = false;

  std::vector<net::Route> routes() const;
  // Until each model that was there at the start has been tried.
  bool starting() const;

 private:
  void health(bool needs_model, net::Exchange& exchange) const;
  void metrics(net::Exchange& exchange) const;
};

}  // namespace tidemill::serve
