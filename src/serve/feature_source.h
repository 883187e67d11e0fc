#pragma once

#include <map>
#include <mutex>

#include "features/online_reader.h"

namespace tidemill::serve {

// The online store of a server, for any project. Thread-safe.
class FeatureSource {
 public:
  explicit FeatureSource(std::shared_ptr<features::OnlineStore> store) : store_(std::move(store)) {}

  features::OnlineStore& store() const { return *store_; }
  features::OnlineReader& reader(const std::string& project);
  // It may wait. Throws HttpError.
  features::OnlineAnswer read(const std::string& project, const features::OnlineRequest& request);

 private:
  std::shared_ptr<features::OnlineStore> store_;
  std::mutex mutex_;
  std::map<std::string, features::OnlineReader> readers_;
};

// For the exception that is being handled: 503 if it is the store's fault, and otherwise 400.
[[noreturn]] void fail_request();

}  // namespace tidemill::serve
