#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/descriptor.h"
#include "io/location.h"

// A model's folder holds a generation of files that never change, and a manifest that names the
// generation and has each file's size and checksum. Replacing the manifest replaces the model.
namespace tidemill::model {

constexpr int kLatestFormat = 2;

using WriteBytes = std::function<void(std::span<const std::byte>)>;
using ReadBytes = std::function<void(std::span<std::byte>)>;

struct StoredFile {
  std::string name;
  uint64_t bytes = 0;
  std::string checksum;
};

// The generation that a folder's manifest names. Thread-safe.
class Generation {
 public:
  explicit Generation(const io::Location& folder);

  const std::string& name() const { return name_; }
  const std::vector<StoredFile>& files() const { return files_; }
  const StoredFile& file(const std::string& name) const;
  // `consume` must read the whole file. It returns false for bytes that make no sense. The
  // checksum is verified at the end.
  void read(const std::string& name, const std::function<bool(const ReadBytes&)>& consume) const;
  [[noreturn]] void fail_damaged(const std::string& file, std::string_view reason) const;

 private:
  io::Location folder_;
  std::string name_;
  std::vector<StoredFile> files_;
};

// The name of the folder's generation, if it has a manifest that can be read.
std::optional<std::string> current_generation(const io::Location& folder);

// Fails unless a model can be saved here without touching anything that is not a model's.
void check_destination(const io::Location& folder);

// Writes a new generation. Until commit() the folder's model stays as it is, and the destructor
// removes what was written.
class GenerationWriter {
 public:
  // With `expected`, fails if that is no longer the folder's generation.
  GenerationWriter(const io::Location& folder, const std::optional<std::string>& expected);
  GenerationWriter(const GenerationWriter&) = delete;
  GenerationWriter& operator=(const GenerationWriter&) = delete;
  ~GenerationWriter();

  const std::string& name() const { return name_; }
  // Thread-safe.
  void write(const std::string& name, const std::function<void(const WriteBytes&)>& produce);
  void commit(int format_version);

 private:
  void lock();
  void require_unchanged(const std::optional<std::string>& expected) const;
  void remove_leftovers(const std::string& live, uint64_t up_to_number) const;

  io::Location folder_;
  std::optional<Descriptor> lock_;
  std::optional<std::string> previous_;
  std::string name_;
  std::mutex files_mutex_;
  std::vector<StoredFile> files_;
  bool keep_ = false;
};

}  // namespace tidemill::model
