#pragma once

#include <optional>
#include <string>

#include "base/progress.h"
#include "io/location.h"
#include "io/source.h"
#include "model/dense_graph.h"
#include "model/model.h"
#include "model/reading.h"

namespace tidemill::model {

// The data options are those of the sample.
struct ExportOptions : DataOptions {
  // Of each weight in a table's vectors: 32 or 8.
  int64_t bits = 32;
  std::optional<std::string> version;
  // How far a score of the export may be from the model's.
  std::optional<double> tolerance;
};

// Writes an export, reads it back, compares its scores with the model's on made-up rows and on the
// first of `sample`, and only then lets it replace what `folder` had. Returns a report.
Json export_model(const Model& model, const io::Location& folder, const io::Dataset* sample,
                  const ExportOptions& options, GraphCompiler compile, Progress& progress);

// Fails unless `version` is fit for a log, a label and a URL.
void check_version(std::string_view version);

}  // namespace tidemill::model
