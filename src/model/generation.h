#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "io/location.h"

// The folder of a model or an export holds a generation of files that never change, and a manifest
// that names the generation and has each file's size and checksum. Replacing the manifest replaces
// the model.
namespace tidemill::model {

enum class Format : uint8_t { kCheckpoint, kExport };

// A copy of the manifest, in a generation that must outlive its replacement.
constexpr const char* kPinFile = "published.json";

using WriteBytes = std::function<void(std::span<const std::byte>)>;
using ReadBytes = std::function<void(std::span<std::byte>)>;

struct StoredFile {
  std::string name;
  uint64_t bytes = 0;
  std::string checksum;
};

// The N of generation-N-XXXXXXXX, and 0 for any other name.
uint64_t generation_number(std::string_view name);

// Thread-safe.
class Generation {
 public:
  // The one that the folder's manifest names.
  explicit Generation(const io::Location& folder);
  Generation(io::Location folder, std::string name, Format format, int version,
             std::vector<StoredFile> files);
  // The current one or a pinned one.
  static Generation with_checksum(const io::Location& folder, const std::string& checksum);

  const io::Location& folder() const { return folder_; }
  const std::string& name() const { return name_; }
  Format format() const { return format_; }
  int version() const { return version_; }
  const std::vector<StoredFile>& files() const { return files_; }
  uint64_t bytes() const;
  // Of all its files' contents. A copy has the same.
  std::string checksum() const;
  std::string manifest() const;

  // Fails unless it is there, at its full size.
  const StoredFile& file(const std::string& name) const;

  // All of these verify the checksum. `consume` must read the whole file, and returns false for
  // bytes that make no sense.
  void read(const std::string& name, const std::function<bool(const ReadBytes&)>& consume) const;
  void stream(const std::string& name, const WriteBytes& write) const;
  std::string read_whole(const std::string& name) const;
  // An object is first fetched into the temporary folder.
  std::shared_ptr<const std::byte> map(const std::string& name) const;

  // Keeps it from being removed when the folder gets another.
  void pin() const;

  [[noreturn]] void fail_damaged(const std::string& file, std::string_view reason) const;

 private:
  Generation(io::Location folder, const io::Location& manifest);

  io::Location folder_;
  std::string name_;
  Format format_ = Format::kCheckpoint;
  int version_ = 0;
  std::vector<StoredFile> files_;
};

// The name of the folder's generation, if it has a manifest that can be read.
std::optional<std::string> current_generation(const io::Location& folder);

// Calls `use` again if it fails because the model was replaced meanwhile.
void with_latest_generation(const io::Location& folder,
                            const std::function<void(const Generation&)>& use);

}  // namespace tidemill::model
