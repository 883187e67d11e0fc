#pragma once

#include <map>

#include "emulator/run.h"

namespace tidemill::emulator {

// The Jobs API. Each call takes a request and gives its answer. Not thread-safe.
class Jobs {
 public:
  explicit Jobs(Site& site) : site_(site) {}

  Json create(const Json& request);
  Json get(const Json& request);
  Json list(const Json& request);
  Json reset(const Json& request);
  Json update(const Json& request);
  Json remove(const Json& request);
  Json run_now(const Json& request);
  Json submit(const Json& request);
  Json get_run(const Json& request);
  Json list_runs(const Json& request);
  Json cancel(const Json& request);
  Json get_output(const Json& request);

  // Moves every run on, and returns whether any is left to end.
  bool advance();
  void cancel_all();

 private:
  Json& job_of(const Json& request);
  Run& run_of(const Json& request);
  Json add_run(const Json& request, int64_t job, const Json& settings);
  bool has_room(int64_t job) const;

  Site& site_;
  // As `get` gives them.
  std::map<int64_t, Json> jobs_;
  std::map<int64_t, Run> runs_;
  // The run for each job and idempotency token.
  std::map<std::pair<int64_t, std::string>, int64_t> tokens_;
};

}  // namespace tidemill::emulator
