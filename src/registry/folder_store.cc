#include <fcntl.h>

#include <nlohmann/json.hpp>
#include <set>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/pause.h"
#include "io/find_files.h"
#include "io/output.h"
#include "model/generation_writer.h"
#include "model/model_json.h"
#include "registry/store.h"

namespace tidemill::registry {
namespace {

using Kind = io::Location::Kind;

constexpr const char* kEntryFile = "tidemill-entry.json";
constexpr const char* kExports = "exports";

bool is_checksum(std::string_view name) {
  return name.size() == 16 && name.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

// A folder for each name, with its entry and copies of its exports.
class FolderStore final : public Store {
 public:
  explicit FolderStore(io::Location folder) : folder_(std::move(folder)) {
    const Kind kind = folder_.is_local() ? folder_.info().kind : Kind::kFolder;
    if (kind == Kind::kFile || kind == Kind::kStream) {
      fail("{} is not a folder, so it cannot be a registry", folder_.name());
    }
    if (folder_.is_local() && folder_.child(io::kModelManifest).info().kind == Kind::kFile) {
      fail("{} is a model, and not a registry", folder_.name());
    }
  }

  std::string name() const override { return folder_.name(); }

  Stored read(const std::string& name) const override {
    const io::Location file = folder_.child(name).child(kEntryFile);
    if (file.info().kind == Kind::kMissing) return {};
    std::string text = file.read(1 << 20);
    return {parse_entry(text, name, file.name()), std::move(text)};
  }

  bool replace(Entry& entry, const std::string& revision, const Addition* addition) override {
    const io::Location home = folder_.child(entry.name);
    if (home.child(io::kModelManifest).info().kind == Kind::kFile) {
      fail("{} is a model, so {} cannot be a registry for that name", home.name(), folder_.name());
    }
    std::optional<Descriptor> lock;
    if (home.is_local()) {
      make_folders(home.path());
      lock.emplace(home.path(), O_RDONLY | O_DIRECTORY).lock(std::chrono::minutes(10));
    }
    if (read(entry.name).revision != revision) return false;
    if (addition != nullptr) {
      Release& added = entry.history.back();
      added.path = fmt::format("{}/{}/", kExports, added.checksum);
      model::copy_generation(addition->generation, folder_of(entry.name, added), available_cores());
      // An object store has no lock.
      if (read(entry.name).revision != revision) return false;
    }
    io::write_file(home.child(kEntryFile), model::to_text(entry_to_json(entry), 1) + "\n");
    if (addition != nullptr) remove_old_exports(entry, addition->keep);
    return true;
  }

  Listing watch(const std::stop_token& stop) override {
    if (std::exchange(watched_, true)) {
      pause_for(std::chrono::milliseconds(folder_.is_local() ? 100 : 2000), stop);
    }
    Listing listing;
    for (const io::Location::Entry& child : folder_.list()) {
      if (child.info.kind != Kind::kFolder || !is_name(child.name)) continue;
      try {
        if (Stored stored = read(child.name); stored.entry) listing[child.name] = {stored.entry};
      } catch (const Error& error) {
        listing[child.name].problem = error.what();
      }
    }
    return listing;
  }

  io::Location folder_of(const std::string& name, const Release& release) const override {
    if (release.path.starts_with('/') || release.path.find("://") != std::string::npos) {
      return io::Location(release.path);
    }
    return folder_.child(name).child(
        release.path.substr(0, release.path.find_last_not_of('/') + 1));
  }

 private:
  void remove_old_exports(const Entry& entry, size_t keep) const {
    std::set<std::string> kept;
    const std::vector<Release> standing = entry.standing();
    for (size_t i = 0; i < std::min(keep, entry.history.size()); ++i) {
      kept.insert(folder_of(entry.name, entry.history[entry.history.size() - 1 - i]).path());
      if (i < standing.size()) kept.insert(folder_of(entry.name, standing[i]).path());
    }
    try {
      const io::Location exports = folder_.child(entry.name).child(kExports);
      for (const io::Location::Entry& child : exports.list()) {
        const io::Location old = exports.child(child.name);
        if (is_checksum(child.name) && !kept.contains(old.path())) old.remove();
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is published all the same.
    }
  }

  io::Location folder_;
  bool watched_ = false;
};

}  // namespace

std::unique_ptr<Store> open_folder_store(const io::Location& folder) {
  return std::make_unique<FolderStore>(folder);
}

}  // namespace tidemill::registry
