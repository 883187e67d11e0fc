#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.h"
#include "model/generation.h"

namespace tidemill::model {

// Fails unless this format can be saved here without touching anything that is not of that format.
void check_destination(const io::Location& folder, Format format);

StoredFile write_stored_file(const io::Location& folder, const std::string& name,
                             const std::function<void(const WriteBytes&)>& produce);

// Writes a new generation. Until commit() the folder's model stays as it is, and the destructor
// removes what was written.
class GenerationWriter {
 public:
  // With `expected`, fails if that is no longer the folder's generation.
  GenerationWriter(const io::Location& folder, Format format, int version,
                   const std::optional<std::string>& expected = std::nullopt);
  GenerationWriter(const GenerationWriter&) = delete;
  GenerationWriter& operator=(const GenerationWriter&) = delete;
  ~GenerationWriter();

  const std::string& name() const { return name_; }
  io::Location location() const { return folder_.child(name_); }
  // A file that has been written there. Thread-safe.
  void add(StoredFile file);
  Generation written() const { return {folder_, name_, format_, version_, files_}; }
  void commit();

 private:
  void require_unchanged(const std::optional<std::string>& expected) const;
  void remove_leftovers(const std::string& live, uint64_t up_to_number) const;

  io::Location folder_;
  Format format_;
  int version_;
  std::optional<Descriptor> lock_;
  std::optional<std::string> previous_;
  std::string name_;
  std::mutex files_mutex_;
  std::vector<StoredFile> files_;
  bool keep_ = false;
};

// Verifies it on the way.
void copy_generation(const Generation& generation, const io::Location& folder, int threads);

}  // namespace tidemill::model
