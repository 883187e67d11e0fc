#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "events/filter.h"
#include "events/log.h"

namespace tidemill::events {

constexpr size_t kMaxFoundBytes = 256 << 20;

struct Found {
  int64_t time = 0;
  int64_t number = 0;
  std::string name;
  std::string json;
};

// Looks up a few events. It keeps each log's list of segments and their fingerprints in memory, and
// reads only the segments that may hold an answer. Thread-safe.
class Finder {
 public:
  // The first `limit` by time, or the last in reverse. The connection must be in no transaction.
  std::vector<Found> find(Database& database, int64_t log, const Filter& filter, size_t limit,
                          bool reversed);

 private:
  struct Catalog {
    int64_t version = 0;
    std::vector<std::shared_ptr<const Segment>> segments;
  };

  std::shared_ptr<const Catalog> cached(int64_t log);
  std::shared_ptr<const Catalog> updated(std::shared_ptr<const Catalog> old, const Log& log);

  std::mutex mutex_;
  std::map<int64_t, std::shared_ptr<const Catalog>> catalogs_;
};

}  // namespace tidemill::events
