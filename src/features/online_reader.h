#pragma once

#include <map>
#include <optional>
#include <set>
#include <shared_mutex>

#include "features/busy_entities.h"
#include "features/online_set.h"
#include "features/plan.h"
#include "features/record.h"

namespace tidemill::features {

// Entity rows, and the features that they want.
struct OnlineRequest {
  // Each followed by a line feed.
  std::string features;
  bool full_names = false;
  // A model chose the features, so it is no fault of the request if one is missing.
  bool for_model = false;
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
  // As Plan::Output has it.
  uint32_t meaning = 0;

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

  // Answers, with one fetch, those of the requests that are like an earlier one and have no fault.
  // The rest are for read(). Throws Unavailable.
  void read_usual(std::span<const OnlineRequest> requests,
                  const std::function<void(size_t request, OnlineAnswer)>& each);

 private:
  struct Planned {
    Plan plan;
    // For each part, that of the definition.
    std::vector<std::string> seals;

    bool is_current(std::span<const OnlineStore::Fetch> fetched) const;
  };

  std::shared_ptr<const Planned> known_plan(const OnlineRequest& request);
  std::shared_ptr<const Planned> new_plan(const OnlineRequest& request);

  std::shared_ptr<OnlineStore> store_;
  std::string project_;
  std::shared_mutex mutex_;
  std::map<std::string, std::shared_ptr<const Planned>> plans_;
  // The sets that it has met.
  std::set<std::string> met_;
  BusyEntities busy_;
};

}  // namespace tidemill::features
