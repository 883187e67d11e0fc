#pragma once

#include <map>
#include <string>

#include "emulator/request.h"

namespace tidemill::emulator {

// The Secrets API. Values stay in memory, and only a run's process gets them. Not thread-safe.
class Secrets {
 public:
  Json create_scope(const Json& request);
  Json list_scopes(const Json& request);
  Json delete_scope(const Json& request);
  Json put(const Json& request);
  Json list(const Json& request);
  Json remove(const Json& request);

  // With each value that is exactly {{secrets/SCOPE/KEY}} replaced.
  Json resolved(Json values) const;

 private:
  struct Secret {
    std::string value;
    int64_t updated = 0;
  };
  using Scope = std::map<std::string, Secret>;

  Scope& scope_of(const Json& request);

  std::map<std::string, Scope> scopes_;
};

}  // namespace tidemill::emulator
