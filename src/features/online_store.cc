#include "features/online_store.h"

#include <filesystem>

#include "base/environment.h"

namespace tidemill::features {

std::shared_ptr<OnlineStore> OnlineStore::open(const std::optional<std::string>& url,
                                               const std::string& home) {
  const std::string chosen =
      url.value_or(environment("TIDEMILL_ONLINE_STORE").value_or(home + "/features/online"));
  if (chosen.starts_with("redis://") || chosen.starts_with("rediss://")) return open_redis(chosen);
  // Feast's spelling, host:6379, would otherwise become a folder.
  if (chosen.empty() || (!chosen.starts_with(home) && chosen.find(':') != std::string::npos)) {
    fail("an online store is a folder, or a redis:// or rediss:// URL");
  }
  return open_lmdb(std::filesystem::absolute(chosen).lexically_normal());
}

}  // namespace tidemill::features
