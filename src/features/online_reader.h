#pragma once

#include <map>
#include <optional>
#include <shared_mutex>

#include "features/online_set.h"
#include "features/plan.h"
#include "features/record.h"

namespace tidemill::features {

// Entity rows, and the features that they want.
struct OnlineRequest {
  std::vector<std::string> features;
  bool full_names = false;
  size_t rows = 0;
  // Each has a cell for every row, or one for all. They are as read_message() gives them.
  std::vector<std::pair<std::string, std::vector<Cell>>> columns;
  // In microseconds, in the place of the clock.
  std::optional<int64_t> at;
};

struct OnlineColumn {
  Field field;
  // One for each row, or one for all.
  std::vector<Found> cells;

  const Found& operator[](size_t row) const { return cells[cells.size() == 1 ? 0 : row]; }
};

struct OnlineAnswer {
  size_t rows = 0;
  // The columns of the request that were used, and then the features.
  std::vector<OnlineColumn> columns;

  Rows values() const;
};

// Gives the features that a training set would have for this moment. The definitions come from the
// online store too, so it needs nothing else. Thread-safe.
class OnlineReader {
 public:
  OnlineReader(std::shared_ptr<OnlineStore> store, std::string project);

  // Throws Unavailable, or Error for a request at fault.
  OnlineAnswer read(const OnlineRequest& request);

 private:
  std::shared_ptr<const FeatureSet> definition(const std::string& name,
                                               std::map<std::string, std::string>& seals,
                                               bool afresh);

  std::shared_ptr<OnlineStore> store_;
  std::string project_;
  std::shared_mutex mutex_;
  std::map<std::string, OnlineSet> known_;
};

}  // namespace tidemill::features
