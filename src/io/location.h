#pragma once

#include <arrow/filesystem/type_fwd.h>
#include <arrow/io/type_fwd.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tidemill::io {

// A file or folder, on the local disk or in an object store.
class Location {
 public:
  // kStream is a pipe or a device, which can be read once and cannot be replaced.
  enum class Kind : uint8_t { kMissing, kFile, kFolder, kStream };
  struct Info {
    Kind kind = Kind::kMissing;
    int64_t size = 0;
  };
  struct Entry {
    std::string name;
    Info info;
  };

  // A path, a URL that Arrow knows (s3://, gs://, ...), or "-" for a standard stream.
  explicit Location(std::string_view url);

  Location child(std::string_view relative) const;
  Location parent() const;
  // For messages and metadata: it leaves out a URL's password and query.
  const std::string& name() const { return name_; }
  const std::string& path() const { return path_; }
  // The same however the path was spelled.
  std::string identity() const;
  std::string_view base_name() const;
  bool is_local() const { return local_; }
  bool is_standard_stream() const { return local_ && path_ == "-"; }
  arrow::fs::FileSystem& file_system() const { return *file_system_; }

  Info info() const;
  // A folder's entries in natural order: day_2 comes before day_10.
  std::vector<Entry> list() const;
  std::shared_ptr<arrow::io::RandomAccessFile> open() const;
  // For one pass from start to end, over a file or a pipe.
  std::shared_ptr<arrow::io::BufferedInputStream> open_stream() const;
  // The whole of a small file.
  std::string read(int64_t max_bytes) const;
  // Removes a file, or a folder and all in it.
  void remove() const;

 private:
  std::shared_ptr<arrow::fs::FileSystem> file_system_;
  std::string path_;
  std::string name_;
  bool local_ = true;
};

}  // namespace tidemill::io
