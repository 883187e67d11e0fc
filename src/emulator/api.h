#pragma once

#include "emulator/request.h"
#include "net/server.h"

namespace tidemill::emulator {

struct Options : net::ServerOptions {
  // For the runs' own folders.
  std::string folder;
  // An interpreter that has Tidemill and PySpark.
  std::string python;
};

// Serves until SIGTERM or SIGINT, and then cancels every run. `ready` gets the URL and port.
void serve(Options options, const std::function<void(const Json&)>& ready);

}  // namespace tidemill::emulator
