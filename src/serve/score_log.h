#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "io/location.h"
#include "net/metrics_text.h"
#include "serve/scored_rows.h"

namespace tidemill::serve {

// Writes what was scored to Parquet files, in a folder for each model. Thread-safe.
class ScoreLog {
 public:
  // Fails unless it can write to `folder`. A row waits up to `interval` for its file.
  ScoreLog(const io::Location& folder, std::chrono::milliseconds interval);
  ScoreLog(const ScoreLog&) = delete;
  ScoreLog& operator=(const ScoreLog&) = delete;
  ~ScoreLog();

  // Never waits for the disk: rows for which there is no room are dropped, and counted.
  void add(ScoredRows rows);
  // Writes what is left. Fails if any of that is lost.
  void close();

  // Why files cannot be written, or empty.
  std::string problem() const;
  void add_metrics(net::MetricsText& metrics) const;

 private:
  class Writer;
  std::unique_ptr<Writer> writer_;
};

}  // namespace tidemill::serve
