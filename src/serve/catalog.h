#pragma once

#include <map>
#include <memory>
#include <shared_mutex>
#include <string>
#include <vector>

#include "serve/served_model.h"

namespace tidemill::serve {

// The models of a server, by name, and how each fares. Thread-safe.
class Catalog {
 public:
  // Throws HttpError.
  std::shared_ptr<ServedModel> find(std::string_view name) const;

  // Lists a name before it has a model.
  void expect(const std::string& name);
  // Returns the one that it replaces.
  std::shared_ptr<ServedModel> install(const std::string& name, std::shared_ptr<ServedModel> model);
  void count_failed_load(const std::string& name);
  // Empty for none. Returns whether that is news.
  bool set_problem(const std::string& name, std::string problem);

  struct Health {
    size_t serving = 0;
    // Names whose first load has not ended.
    size_t starting = 0;
    std::vector<std::string> problems;
  };
  Health health() const;
  model::Json report() const;
  void add_metrics(net::MetricsText& metrics) const;

 private:
  struct Slot {
    std::shared_ptr<ServedModel> model;
    std::string problem;
    uint64_t loads = 0;
    uint64_t failed_loads = 0;
  };

  mutable std::shared_mutex mutex_;
  std::map<std::string, Slot, std::less<>> slots_;
};

}  // namespace tidemill::serve
