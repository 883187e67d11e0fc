#pragma once

#include <set>
#include <string>

#include "base/progress.h"
#include "features/arrivals.h"
#include "features/stream.h"
#include "io/source.h"

// Both write the valid rows to new files of one table, and the others to new files of another. The
// report has `files` and `dead_letter_files` for the caller to commit.
namespace tidemill::features {

struct IngestOptions {
  // The folders of the two Delta tables.
  std::string table;
  std::string dead_letters;
  std::string job;
  int64_t max_ahead = kUsualMaxAhead;
  // As Validator::Rules has them.
  std::vector<std::string> neighbours;
};

// With `replay` the data is dead letters, which are tried again with their old arrival numbers.
Json ingest(const FeatureSet& set, const io::Dataset& data, bool replay,
            const IngestOptions& options, Progress& progress);

// Leaves out the messages up to each lane's mark, and those whose origins are `dead` already.
Json ingest(const FeatureSet& set, const Messages& messages, const std::vector<int64_t>& marks,
            const std::set<std::string>& dead, const IngestOptions& options);

}  // namespace tidemill::features
