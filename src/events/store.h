#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "events/database.h"

namespace tidemill::events {

// `url`, or else $TIDEMILL_EVENT_STORE unless `home` is given, or else a file in the home folder.
std::string store_url(const std::optional<std::string>& url,
                      const std::optional<std::string>& home);

// Where events are kept: an SQLite file, or a postgresql:// URL. Thread-safe.
class Store {
 public:
  // Goes back to the store when it ends.
  using Connection = std::unique_ptr<Database, std::function<void(Database*)>>;

  // Up to `spare` connections stay open between uses. With none, a process may fork at any time.
  explicit Store(std::string url, size_t spare = 0);

  // Whether this is one of the store's own files.
  bool owns(const std::string& path) const;

  // Fails if there is no store yet.
  Connection connect() { return lend(false); }
  Connection connect_or_create() { return lend(true); }

 private:
  Connection lend(bool create);
  std::unique_ptr<Database> open(bool create) const;

  // Connections may outlive the store.
  struct Spare {
    size_t most = 0;
    std::mutex mutex;
    std::vector<std::unique_ptr<Database>> databases;
  };

  std::string url_;
  std::shared_ptr<Spare> spare_ = std::make_shared<Spare>();
};

}  // namespace tidemill::events
