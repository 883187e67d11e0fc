#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"

namespace tidemill::features {

// The fault is in the store or on the way to it, and not in what was asked.
class Unavailable : public Error {
 public:
  using Error::Error;
};

// Bytes under keys, in a separate space for each feature set. An empty value is none. Thread-safe,
// and any number of processes may share one. Failures are Unavailable.
class OnlineStore {
 public:
  // Every value starts with a checksum of this size, so that alone tells whether it has changed.
  static constexpr size_t kSealBytes = 8;

  struct Fetch {
    std::string set;
    std::vector<std::string> keys;
    std::vector<std::string> values;
  };

  struct Change {
    std::string key;
    // Of the value that it must have had.
    std::string seal;
    // Empty to leave it as it is.
    std::string value;
  };

  using Put = std::function<void(std::string_view key, std::string_view value)>;

  // `url`, or else $TIDEMILL_ONLINE_STORE, or else a folder in `home`. It connects when first used.
  static std::shared_ptr<OnlineStore> open(const std::optional<std::string>& url,
                                           const std::string& home);

  virtual ~OnlineStore() = default;

  // Fills in the values. Those of one set are all from one moment.
  virtual void fetch(std::span<Fetch> fetches) = 0;
  // Makes all of the changes, or none and returns false.
  virtual bool swap(const std::string& set, std::span<const Change> changes) = 0;
  // What `fill` puts, on this thread, takes the place of the set's values at one moment.
  virtual void replace(const std::string& set, const std::function<void(const Put&)>& fill) = 0;
  // How many changes make a good swap.
  virtual size_t good_batch() const = 0;
};

std::shared_ptr<OnlineStore> open_lmdb(const std::string& folder);
std::shared_ptr<OnlineStore> open_redis(const std::string& url);

}  // namespace tidemill::features
