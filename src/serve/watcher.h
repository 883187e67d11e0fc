#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>

#include "registry/store.h"
#include "serve/follower.h"

namespace tidemill::serve {

// Reads a registry on a thread of its own, and gives each name in it a Follower. While the registry
// cannot be read, everything stays as it is. Thread-safe.
class Watcher {
 public:
  struct Settings {
    // Only these, unless there are none.
    std::vector<std::string> names;
    // Names that the server has from elsewhere.
    std::vector<std::string> taken;
    int threads = 0;
    ScoreLog* log = nullptr;
  };

  Watcher(std::unique_ptr<registry::Store> store, Catalog& catalog, Settings settings);

  // Until the first try to read the registry has ended.
  bool starting() const;
  // Why the registry cannot be read, or empty.
  std::string problem() const;
  void add_metrics(net::MetricsText& metrics) const;

 private:
  void run(const std::stop_token& stop);
  void apply(registry::Listing listing);
  void record(std::string problem);

  std::unique_ptr<registry::Store> store_;
  Catalog& catalog_;
  Settings settings_;
  std::map<std::string, Follower> followers_;
  std::set<std::string> hidden_;
  mutable std::mutex mutex_;
  bool starting_ = true;
  std::string problem_;
  uint64_t failures_ = 0;
  std::jthread thread_;
};

}  // namespace tidemill::serve
