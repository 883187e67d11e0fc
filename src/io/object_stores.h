#pragma once

#include <arrow/filesystem/type_fwd.h>

#include <memory>
#include <string>
#include <string_view>

namespace tidemill::io {

struct ObjectStore {
  std::shared_ptr<arrow::fs::FileSystem> files;
  // Of the bucket or container, with no slash at its end.
  std::string path;
};

// For a URL without a path. It reads the variables that `deltalake` does, so that a Delta table's
// log and its data files go to one place.
ObjectStore open_object_store(std::string_view scheme, std::string_view authority,
                              std::string_view query, const std::string& context);

// The S3 client must be shut down before the process exits.
void close_object_stores();

}  // namespace tidemill::io
