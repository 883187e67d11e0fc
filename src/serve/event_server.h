#pragma once

#include <functional>
#include <string>
#include <vector>

#include "events/cleaner.h"
#include "net/server.h"

namespace tidemill::serve {

struct EventServerOptions : net::ServerOptions {
  std::string store;
  int64_t max_batch = 50;
  // Each is cleaned at the start, and again `clean_every` milliseconds after that has ended.
  std::vector<events::Engine> engines;
  int64_t clean_every = 3'600'000;
  events::CleanOptions cleaning;
};

// Serves until SIGTERM or SIGINT. `ready` gets the address.
void serve_events(EventServerOptions options,
                  const std::function<void(const events::Json&)>& ready);

}  // namespace tidemill::serve
