#pragma once

#include "features/push_log.h"
#include "features/set_registry.h"
#include "net/server.h"
#include "serve/feature_batcher.h"

namespace tidemill::serve {

// Feast's /get-online-features and /push.
class FeatureRoutes {
 public:
  FeatureRoutes(FeatureSource& source, const std::string& home, const std::string& project,
                int threads);

  std::vector<net::Route> routes();

 private:
  void read(net::Exchange& exchange);
  net::Reply push(std::string_view body);

  FeatureSource& source_;
  features::SetRegistry registry_;
  features::PushLog log_;
  FeatureBatcher batcher_;
  // For each thread.
  std::vector<std::vector<net::Exchange*>> arrived_;
};

}  // namespace tidemill::serve
