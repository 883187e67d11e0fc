#include "features/set_registry.h"

#include <fcntl.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/atomic_file.h"
#include "base/text.h"
#include "io/output.h"

namespace tidemill::features {

SetRegistry::SetRegistry(const std::string& home, std::string project)
    : project_(std::move(project)), folder_(home + "/features/sets/" + project_) {
  check_name("a project", project_);
}

void SetRegistry::apply(const std::vector<FeatureSet>& sets,
                        const std::function<void(const FeatureSet&)>& prepare) const {
  make_folders(folder_);
  const Descriptor folder(folder_, O_RDONLY | O_DIRECTORY);
  folder.lock(std::chrono::minutes(1));
  std::vector<FeatureSet> next;
  for (const FeatureSet& set : sets) {
    if (std::ranges::count(sets, set.name, &FeatureSet::name) > 1) {
      fail("two feature sets are named {}", quote(set.name));
    }
    next.push_back(std::filesystem::exists(path_of(set.name)) ? set.following(get(set.name)) : set);
  }
  for (const FeatureSet& set : next) {
    prepare(set);
    io::write_file(io::Location(path_of(set.name)), set.to_json().dump(2) + "\n");
  }
}

FeatureSet SetRegistry::get(const std::string& name) const {
  if (!is_identifier(name) || !std::filesystem::exists(path_of(name))) {
    const std::vector<std::string> known = names();
    fail("the project {} has no feature set {}; it has: {}", quote(project_), quote(name),
         known.empty() ? "none" : list_names(known));
  }
  const Json json = Json::parse(io::Location(path_of(name)).read(16 << 20), nullptr, false);
  if (json.is_discarded()) fail("{} is damaged: it is not JSON", path_of(name));
  return FeatureSet::from_json(json);
}

std::vector<std::string> SetRegistry::names() const {
  std::vector<std::string> found;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, missing)) {
    if (entry.path().extension() == ".json") found.push_back(entry.path().stem());
  }
  std::ranges::sort(found);
  return found;
}

}  // namespace tidemill::features
