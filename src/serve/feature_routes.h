#pragma once

#include "features/push_log.h"
#include "features/set_registry.h"
#include "net/server.h"
#include "serve/feature_source.h"

namespace tidemill::serve {

// Feast's /get-online-features and /push.
class FeatureRoutes {
 public:
  FeatureRoutes(FeatureSource& source, const std::string& home, const std::string& project)
      : source_(source), project_(project), registry_(home, project), log_(home) {}

  std::vector<net::Route> routes();

 private:
  net::Reply read(std::string_view body);
  net::Reply push(std::string_view body);

  FeatureSource& source_;
  std::string project_;
  features::SetRegistry registry_;
  features::PushLog log_;
};

}  // namespace tidemill::serve
