#include "registry/store.h"

#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"

namespace tidemill::registry {

std::unique_ptr<Store> Store::open(const std::string& url) {
  constexpr std::string_view kConsul = "consul://";
  if (url.starts_with(kConsul)) return open_consul_store(url.substr(kConsul.size()));
  const std::string_view host = std::string_view(url).substr(0, url.find('/'));
  const size_t colon = host.rfind(':');
  if (url.starts_with("http://") || url.starts_with("https://") ||
      (colon != std::string_view::npos && all_digits(host.substr(colon + 1)))) {
    fail(
        "a registry is a folder or consul://host:port/prefix; this looks like a server without "
        "consul://");
  }
  return open_folder_store(io::Location(url));
}

model::Generation Store::generation_of(const std::string& name, const Release& release) const {
  const io::Location folder = folder_of(name, release);
  return release.checksum.empty() ? model::Generation(folder)
                                  : model::Generation::with_checksum(folder, release.checksum);
}

std::string default_registry(const std::optional<std::string>& home) {
  return home_folder(home) + "/registry";
}

}  // namespace tidemill::registry
