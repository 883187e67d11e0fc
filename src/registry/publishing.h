#pragma once

#include <optional>
#include <string>

#include "model/dense_graph.h"
#include "registry/gate.h"
#include "registry/store.h"

// Each change takes effect in one step, and starts again if another came between. Each returns a
// report.
namespace tidemill::registry {

struct PublishOptions : GateOptions {
  std::string name;
  // The export's own, unless given.
  std::optional<std::string> version;
  // Of the export that is meant, if the folder may have got another since.
  std::optional<std::string> checksum;
  // Replace a version that is not earlier.
  bool force = false;
  int64_t keep = 10;
};

// Verifies the export and makes it the live version. Publishing the live one again changes nothing.
Json publish(Store& store, const io::Location& exported, const io::Dataset* gate,
             const PublishOptions& options, model::GraphCompiler compile, Progress& progress);

// Returns to `version`, or else the one before, and holds publishing. Unless forced, its files must
// be there.
Json rollback(Store& store, const std::string& name, const std::optional<std::string>& version,
              bool force);

// Ends the hold.
Json release(Store& store, const std::string& name);

// Of one name, or of all.
Json versions(Store& store, const std::optional<std::string>& name);

}  // namespace tidemill::registry
