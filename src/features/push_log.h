#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "features/feast_json.h"
#include "features/stream.h"

// Pushed rows wait in an SQLite file in the home folder until they are in their Delta table.
namespace tidemill::features {

class PushLog {
 public:
  explicit PushLog(const std::string& home) : path_(home + "/features/pushes.db") {}

  // Validates the rows, makes them durable, and writes them online. The report has `online_problem`
  // if only that last step failed. Throws Unavailable, or Error if nothing was taken. Thread-safe.
  Json push(const FeatureSet& set, const Push& push, OnlineStore& online);

  std::unique_ptr<Stream> open(const FeatureSet& set) const;

 private:
  int64_t append(const FeatureSet& set, const std::vector<std::string>& rows);

  std::string path_;
  std::mutex mutex_;
  std::unique_ptr<events::Database> database_;
};

}  // namespace tidemill::features
