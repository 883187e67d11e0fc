#pragma once

#include <memory>

#include "emulator/process.h"
#include "emulator/secrets.h"

namespace tidemill::emulator {

// The one task of a job or of a submitted run.
struct Task {
  // Throws ApiError for what the emulator cannot run.
  explicit Task(const Json& settings);

  // Starts it as a local Spark application, in a new `folder` whose file `output` it writes.
  std::unique_ptr<Process> start(const std::string& python, const Secrets& secrets,
                                 const std::string& folder) const;

  Json definition;
  // -1 for no end.
  int64_t max_retries;
  int64_t retry_milliseconds;
  // 0 for none.
  int64_t timeout_seconds;
  bool retries_on_timeout;
};

}  // namespace tidemill::emulator
