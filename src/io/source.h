#pragma once

#include <arrow/type_fwd.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/batch.h"
#include "io/read_options.h"

namespace tidemill::io {

// Rows that have been read but not yet decoded. Call it once, on any thread.
using Piece = std::function<Batch()>;

// One pass over some data. Taking a piece is cheap and serial, and decoding pieces is the work that
// runs on every core. Not thread-safe, though its pieces are.
class Source {
 public:
  virtual ~Source() = default;
  // The next piece, or an empty function at the end.
  virtual Piece next() = 0;
  // How much has been taken, from 0 to 1, if that is known.
  virtual std::optional<double> fraction() const { return std::nullopt; }
  // Whether reading may wait for a network or another program.
  virtual bool may_wait() const { return true; }
};

// Data as a user names it, ready for one or more passes.
struct Dataset {
  std::string name;
  std::function<std::unique_ptr<Source>(const ReadOptions&)> open;
  // False for pipes and one-shot streams.
  bool repeatable = true;
  // The files that it reads, as Location::identity() gives them.
  std::vector<std::string> files;
};

// Files, folders, globs, URLs and "-", holding CSV, TSV, JSON lines or Parquet. Formats and
// compression are told by content.
Dataset file_dataset(const std::vector<std::string>& patterns);

struct InputFile;
Dataset dataset_of(const InputFile& file);

// A table in memory or a stream of batches. `open` is called for each pass.
Dataset arrow_dataset(std::function<std::shared_ptr<arrow::RecordBatchReader>()> open,
                      bool repeatable);

}  // namespace tidemill::io
