#include "model/model_folder.h"

#include <arrow/io/buffered.h>
#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/arrow_status.h"
#include "base/atomic_file.h"
#include "base/text.h"
#include "io/find_files.h"
#include "io/output.h"

namespace tidemill::model {
namespace {

using Kind = io::Location::Kind;

constexpr const char* kManifest = io::kModelManifest;
constexpr std::string_view kFormat = "tidemill-checkpoint";
constexpr std::string_view kGenerationPrefix = "generation-";

class Checksum {
 public:
  Checksum() { XXH3_64bits_reset(&state_); }
  void add(std::span<const std::byte> bytes) {
    XXH3_64bits_update(&state_, bytes.data(), bytes.size());
  }
  std::string text() const { return fmt::format("{:016x}", XXH3_64bits_digest(&state_)); }

 private:
  XXH3_state_t state_{};
};

// The N of generation-N-XXXXXXXX, and 0 for any other name.
uint64_t generation_number(std::string_view name) {
  const std::vector<std::string_view> parts = split(name, '-');
  if (!name.starts_with(kGenerationPrefix) || parts.size() != 3 || !all_digits(parts[1]) ||
      parts[1].size() > 15 || parts[2].size() != 8 ||
      parts[2].find_first_not_of("0123456789abcdef") != std::string_view::npos) {
    return 0;
  }
  return std::stoull(std::string(parts[1]));
}

bool is_ours(const io::Location::Entry& entry) {
  return generation_number(entry.name) > 0 || AtomicFile::is_leftover(entry.name, kManifest);
}

}  // namespace

Generation::Generation(const io::Location& folder) : folder_(folder) {
  const io::Location manifest = folder.child(kManifest);
  if (manifest.info().kind == Kind::kMissing) {
    if (folder.info().kind == Kind::kMissing) fail("{}: no such model", folder.name());
    fail("{} is not a model: it has no {}", folder.name(), kManifest);
  }
  try {
    const auto json = nlohmann::json::parse(manifest.read(1 << 20));
    if (json.at("format") != kFormat) fail("{} is damaged: its format is unknown", manifest.name());
    if (const int version = json.at("version"); version < 1 || version > kLatestFormat) {
      fail("{} has format version {}, and this Tidemill reads up to {}; upgrade Tidemill",
           manifest.name(), version, kLatestFormat);
    }
    json.at("generation").get_to(name_);
    for (const auto& file : json.at("files")) {
      files_.push_back({file.at("name"), file.at("bytes"), file.at("xxh3")});
    }
  } catch (const nlohmann::json::exception& error) {
    fail("{} is damaged: {}", manifest.name(), error.what());
  }
  if (generation_number(name_) == 0) fail("{} is damaged: it names no generation", manifest.name());
}

const StoredFile& Generation::file(const std::string& name) const {
  const auto found = std::ranges::find(files_, name, &StoredFile::name);
  if (found == files_.end()) {
    fail("{} is damaged: it does not list {}", folder_.child(kManifest).name(), name);
  }
  const io::Location::Info info = folder_.child(name_).child(name).info();
  if (info.kind != Kind::kFile) fail_damaged(name, "it is missing");
  if (std::cmp_not_equal(info.size, found->bytes)) {
    fail_damaged(name, fmt::format("it has {} bytes, not {}", info.size, found->bytes));
  }
  return *found;
}

void Generation::fail_damaged(const std::string& file, std::string_view reason) const {
  fail("{} is damaged: {}", folder_.child(name_).child(file).name(), reason);
}

void Generation::read(const std::string& name,
                      const std::function<bool(const ReadBytes&)>& consume) const {
  const StoredFile& expected = file(name);
  const io::Location location = folder_.child(name_).child(name);
  const auto stream = location.open_stream();
  Checksum checksum;
  const bool sensible = consume([&](std::span<std::byte> bytes) {
    if (unwrap(stream->Read(std::ssize(bytes), bytes.data()), location.name()) <
        std::ssize(bytes)) {
      fail_damaged(name, "it ends early");
    }
    checksum.add(bytes);
  });
  if (!sensible) fail_damaged(name, "its contents are inconsistent");
  if (checksum.text() != expected.checksum) fail_damaged(name, "its checksum does not match");
}

std::optional<std::string> current_generation(const io::Location& folder) {
  try {
    return Generation(folder).name();
  } catch (const Error&) {
    return std::nullopt;
  }
}

void check_destination(const io::Location& folder) {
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
  if (std::ranges::find(entries, kManifest, &io::Location::Entry::name) != entries.end()) return;
  for (const io::Location::Entry& entry : entries) {
    // An empty disk mounted for the model has lost+found.
    if (is_ours(entry) || entry.name == "lost+found") continue;
    fail(
        "cannot save the model to {}: the folder is not a model and holds {}; choose a new or "
        "empty folder",
        folder.name(), quote(entry.name));
  }
}

GenerationWriter::GenerationWriter(const io::Location& folder,
                                   const std::optional<std::string>& expected)
    : folder_(folder) {
  check_destination(folder);
  if (folder.is_local()) lock();
  previous_ = current_generation(folder);
  if (expected && previous_) require_unchanged(expected);
  name_ = fmt::format("{}{}-{}", kGenerationPrefix, generation_number(previous_.value_or("")) + 1,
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

void GenerationWriter::lock() {
  make_folders(folder_.path());
  lock_.emplace(folder_.path(), O_RDONLY | O_DIRECTORY);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(10);
  while (!lock_->try_lock()) {
    if (std::chrono::steady_clock::now() > deadline) {
      fail("another process has been saving to {} for ten minutes", folder_.name());
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

void GenerationWriter::require_unchanged(const std::optional<std::string>& expected) const {
  if (current_generation(folder_) != expected) {
    fail("another run has replaced the model in {}, so this one was not saved; run it again",
         folder_.name());
  }
}

void GenerationWriter::write(const std::string& name,
                             const std::function<void(const WriteBytes&)>& produce) {
  const auto output = io::Output::open(folder_.child(name_).child(name));
  Checksum checksum;
  uint64_t size = 0;
  produce([&](std::span<const std::byte> bytes) {
    checksum.add(bytes);
    size += bytes.size();
    output->write({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  });
  output->commit();
  const std::scoped_lock lock(files_mutex_);
  files_.push_back({name, size, checksum.text()});
}

void GenerationWriter::commit(int format_version) {
  std::ranges::sort(files_, {}, &StoredFile::name);
  nlohmann::ordered_json json = {
      {"format", kFormat}, {"version", format_version}, {"generation", name_}};
  for (const StoredFile& file : files_) {
    json["files"].push_back({{"name", file.name}, {"bytes", file.bytes}, {"xxh3", file.checksum}});
  }
  // An object store has no lock, and a faster writer may have removed this generation.
  if (!lock_) require_unchanged(previous_);
  const auto manifest = io::Output::open(folder_.child(kManifest));
  manifest->write(json.dump(1) + "\n");
  // A commit that reports failure may still have taken effect.
  keep_ = true;
  manifest->commit();
  remove_leftovers(name_, lock_ ? UINT64_MAX : generation_number(name_) - 1);
}

void GenerationWriter::remove_leftovers(const std::string& live, uint64_t up_to_number) const {
  try {
    for (const io::Location::Entry& entry : folder_.list()) {
      if (is_ours(entry) && entry.name != live && generation_number(entry.name) <= up_to_number) {
        folder_.child(entry.name).remove();
      }
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the model is whole all the same.
  }
}

}  // namespace tidemill::model
