#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "registry/store.h"
#include "serve/catalog.h"

namespace tidemill::serve {

// Keeps one name at its registry's live version. It has a thread of its own, so that a large model
// does not hold up another's rollback. What cannot be loaded leaves the old version serving, and is
// tried again.
class Follower {
 public:
  using Load = std::function<std::shared_ptr<ServedModel>(const registry::Release&)>;

  Follower(std::string name, Catalog& catalog, Load load);

  // Thread-safe.
  void follow(const registry::Listed& listed);

 private:
  struct Wish {
    // As Entry::standing().
    std::vector<registry::Release> releases;
    std::string problem;

    bool operator==(const Wish&) const = default;
  };

  void run(const std::stop_token& stop);
  // Returns the problem, if any.
  std::string fulfil(const Wish& wish);
  void swap_in(const registry::Release& release);

  std::string name_;
  Catalog& catalog_;
  Load load_;
  std::optional<registry::Release> serving_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<Wish> wish_;
  std::jthread thread_;
};

}  // namespace tidemill::serve
