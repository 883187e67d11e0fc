#include "model/generation_writer.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "base/atomic_file.h"
#include "base/checksum.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "io/find_files.h"
#include "io/output.h"

namespace tidemill::model {
namespace {

using Kind = io::Location::Kind;

constexpr const char* kManifest = io::kModelManifest;

bool is_ours(const io::Location::Entry& entry) {
  return generation_number(entry.name) > 0 || AtomicFile::is_leftover(entry.name, kManifest);
}

// A manifest that cannot be read may be a checkpoint's, which only another checkpoint replaces.
void require_format(const io::Location& folder, Format format) {
  if (format == Format::kCheckpoint && !current_generation(folder)) return;
  if (Generation(folder).format() == format) return;
  fail("{} holds {}, which this would replace; choose another folder", folder.name(),
       format == Format::kExport ? "a trained model" : "an export");
}

}  // namespace

void check_destination(const io::Location& folder, Format format) {
  const Kind kind = folder.info().kind;
  if (kind == Kind::kFile || kind == Kind::kStream) {
    fail("cannot save the model to {}: it is not a folder", folder.name());
  }
  if (folder.is_local()) {
    io::Location existing = folder;
    while (existing.info().kind == Kind::kMissing && existing.path() != ".") {
      existing = existing.parent();
    }
    if (::access((existing.path() + "/.").c_str(), W_OK) != 0) {
      fail_system("write to", existing.name());
    }
  }
  if (kind == Kind::kMissing) return;
  const std::vector<io::Location::Entry> entries = folder.list();
  if (std::ranges::find(entries, kManifest, &io::Location::Entry::name) != entries.end()) {
    require_format(folder, format);
    return;
  }
  for (const io::Location::Entry& entry : entries) {
    // An empty disk mounted for the model has lost+found.
    if (is_ours(entry) || entry.name == "lost+found") continue;
    fail(
        "cannot save the model to {}: the folder is not a model and holds {}; choose a new or "
        "empty folder",
        folder.name(), quote(entry.name));
  }
}

GenerationWriter::GenerationWriter(const io::Location& folder, Format format, int version,
                                   const std::optional<std::string>& expected)
    : folder_(folder), format_(format), version_(version) {
  check_destination(folder, format);
  if (folder.is_local()) {
    make_folders(folder.path());
    lock_.emplace(folder.path(), O_RDONLY | O_DIRECTORY).lock(std::chrono::minutes(10));
  }
  previous_ = current_generation(folder);
  if (expected && previous_) require_unchanged(expected);
  name_ = fmt::format("generation-{}-{}", generation_number(previous_.value_or("")) + 1,
                      random_suffix());
  // What killed writers left may be what fills the disk.
  if (lock_ && previous_) remove_leftovers(*previous_, UINT64_MAX);
  if (lock_) make_folders(folder.child(name_).path());
}

GenerationWriter::~GenerationWriter() {
  try {
    if (!keep_) folder_.child(name_).remove();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next save removes it.
  }
}

void GenerationWriter::require_unchanged(const std::optional<std::string>& expected) const {
  if (current_generation(folder_) != expected) {
    fail("another run has replaced the model in {}, so this one was not saved; run it again",
         folder_.name());
  }
}

StoredFile write_stored_file(const io::Location& folder, const std::string& name,
                             const std::function<void(const WriteBytes&)>& produce) {
  const auto output = io::Output::open(folder.child(name));
  Checksum checksum;
  uint64_t size = 0;
  produce([&](std::span<const std::byte> bytes) {
    checksum.add(bytes);
    size += bytes.size();
    output->write({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  });
  output->commit();
  return {name, size, checksum.text()};
}

void GenerationWriter::add(StoredFile file) {
  const std::scoped_lock lock(files_mutex_);
  files_.push_back(std::move(file));
}

void GenerationWriter::commit() {
  // An object store has no lock, and a faster writer may have removed this generation.
  if (!lock_) require_unchanged(previous_);
  const auto manifest = io::Output::open(folder_.child(kManifest));
  manifest->write(written().manifest());
  // A commit that reports failure may still have taken effect.
  keep_ = true;
  manifest->commit();
  remove_leftovers(name_, lock_ ? UINT64_MAX : generation_number(name_) - 1);
}

void GenerationWriter::remove_leftovers(const std::string& live, uint64_t up_to_number) const {
  try {
    for (const io::Location::Entry& entry : folder_.list()) {
      if (is_ours(entry) && entry.name != live && generation_number(entry.name) <= up_to_number &&
          folder_.child(entry.name).child(kPinFile).info().kind == Kind::kMissing) {
        folder_.child(entry.name).remove();
      }
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the model is whole all the same.
  }
}

void copy_generation(const Generation& generation, const io::Location& folder, int threads) {
  GenerationWriter writer(folder, generation.format(), generation.version());
  parallel_for(generation.files().size(), threads, [&](size_t i) {
    const std::string& name = generation.files()[i].name;
    writer.add(write_stored_file(writer.location(), name,
                                 [&](const WriteBytes& write) { generation.stream(name, write); }));
  });
  writer.commit();
}

}  // namespace tidemill::model
