#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "model/predictor.h"
#include "net/server.h"

namespace tidemill::serve {

struct ServeOptions : net::ServerOptions {
  // Names and folders: exports, or checkpoints of native learners.
  std::vector<std::pair<std::string, std::string>> models;
  std::optional<std::string> registry;
  // Of the registry's models, only these, unless there are none.
  std::vector<std::string> names;
  std::optional<std::string> log;
  double log_interval = 10;
  // Of the feature store.
  std::string home;
  std::string project = "default";
  std::optional<std::string> online;
};

// Serves until SIGTERM or SIGINT. `ready` is called from another thread, with the address and the
// models, once those have been loaded or tried.
void serve(const ServeOptions& options, const std::function<void(const model::Json&)>& ready);

}  // namespace tidemill::serve
