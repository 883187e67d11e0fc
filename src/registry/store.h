#pragma once

#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "model/generation.h"
#include "registry/entry.h"

namespace tidemill::registry {

struct Stored {
  std::optional<Entry> entry;
  // Changes whenever the entry does.
  std::string revision;
};

struct Listed {
  std::optional<Entry> entry;
  // Why there is none.
  std::string problem;
};

using Listing = std::map<std::string, Listed>;

// An export on its way into a registry.
struct Addition {
  const model::Generation& generation;
  // How many versions' files a registry that holds them keeps.
  size_t keep;
};

// Where a registry's entries are. Every call has a deadline.
class Store {
 public:
  // A folder, a URL of an object store, or consul://host:port/prefix.
  static std::unique_ptr<Store> open(const std::string& url);

  virtual ~Store() = default;

  virtual std::string name() const = 0;

  virtual Stored read(const std::string& name) const = 0;
  // Returns false, having changed nothing, unless the entry is still at `revision`. With an
  // `addition`, this first secures its files, and sets the path of the entry's last release.
  virtual bool replace(Entry& entry, const std::string& revision, const Addition* addition) = 0;

  // The first call returns at once. Later ones wait a while, or until something has changed.
  virtual Listing watch(const std::stop_token& stop = {}) = 0;

  // These two are thread-safe.
  virtual io::Location folder_of(const std::string& name, const Release& release) const = 0;
  model::Generation generation_of(const std::string& name, const Release& release) const;
};

std::unique_ptr<Store> open_folder_store(const io::Location& folder);
// `address` is host:port/prefix.
std::unique_ptr<Store> open_consul_store(std::string_view address);

// The folder `registry` in `home`, or else in $TIDEMILL_HOME, or else in .tidemill.
std::string default_registry(const std::optional<std::string>& home = std::nullopt);

}  // namespace tidemill::registry
