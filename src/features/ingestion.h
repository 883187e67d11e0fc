#pragma once

#include <string>

#include "base/progress.h"
#include "features/feature_set.h"
#include "io/location.h"
#include "io/source.h"

namespace tidemill::features {

struct IngestOptions {
  // The folders of the two Delta tables.
  std::string table;
  std::string dead_letters;
  std::string job;
  // How far in the future a time may be, in milliseconds.
  int64_t max_ahead = 86'400'000;
  // The data is dead letters, whose payloads are tried again with their old arrival numbers.
  bool replay = false;
};

std::shared_ptr<arrow::Schema> table_schema(const FeatureSet& set);
std::shared_ptr<arrow::Schema> dead_letter_schema();

// Writes the valid rows to new files of one table, and the others to new files of the other. The
// report has `files` and `dead_letter_files` for the caller to commit.
Json ingest(const FeatureSet& set, const io::Dataset& data, const IngestOptions& options,
            Progress& progress);

}  // namespace tidemill::features
