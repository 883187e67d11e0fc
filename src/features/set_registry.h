#pragma once

#include <functional>
#include <string>
#include <vector>

#include "features/feature_set.h"

namespace tidemill::features {

// A project's feature sets: a file of JSON for each, in the home folder. Any number of processes
// may use it.
class SetRegistry {
 public:
  SetRegistry(const std::string& home, std::string project);

  // Checks them all, calls `prepare` with each as it will be stored, and only then stores it.
  void apply(const std::vector<FeatureSet>& sets,
             const std::function<void(const FeatureSet&)>& prepare) const;
  // Fails with the names that there are.
  FeatureSet get(const std::string& name) const;
  std::vector<std::string> names() const;

 private:
  std::string path_of(const std::string& name) const { return folder_ + "/" + name + ".json"; }

  std::string project_;
  std::string folder_;
};

}  // namespace tidemill::features
