#include "model/generation.h"

#include <arrow/io/buffered.h>
#include <fcntl.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/arrow_status.h"
#include "base/checksum.h"
#include "base/error.h"
#include "base/mapped_file.h"
#include "base/text.h"
#include "io/find_files.h"
#include "io/output.h"

namespace tidemill::model {
namespace {

using Kind = io::Location::Kind;

struct KnownFormat {
  std::string_view name;
  int latest_version;
};

// In the order of Format.
constexpr std::array<KnownFormat, 2> kFormats = {
    {{"tidemill-checkpoint", 3}, {"tidemill-export", 1}}};

io::Location manifest_of(const io::Location& folder) {
  io::Location manifest = folder.child(io::kModelManifest);
  if (manifest.info().kind == Kind::kMissing) {
    if (folder.info().kind == Kind::kMissing) fail("{}: no such model", folder.name());
    fail("{} is not a model: it has no {}", folder.name(), io::kModelManifest);
  }
  return manifest;
}

}  // namespace

uint64_t generation_number(std::string_view name) {
  const std::vector<std::string_view> parts = split(name, '-');
  if (parts.size() != 3 || parts[0] != "generation" || !all_digits(parts[1]) ||
      parts[1].size() > 15 || parts[2].size() != 8 ||
      parts[2].find_first_not_of("0123456789abcdef") != std::string_view::npos) {
    return 0;
  }
  return std::stoull(std::string(parts[1]));
}

Generation::Generation(const io::Location& folder) : Generation(folder, manifest_of(folder)) {}

Generation::Generation(io::Location folder, std::string name, Format format, int version,
                       std::vector<StoredFile> files)
    : folder_(std::move(folder)),
      name_(std::move(name)),
      format_(format),
      version_(version),
      files_(std::move(files)) {
  std::ranges::sort(files_, {}, &StoredFile::name);
}

Generation::Generation(io::Location folder, const io::Location& manifest)
    : folder_(std::move(folder)) {
  try {
    const auto json = nlohmann::json::parse(manifest.read(1 << 20));
    const auto* const known =
        std::ranges::find(kFormats, json.at("format").get<std::string>(), &KnownFormat::name);
    if (known == kFormats.end()) fail("{} is damaged: its format is unknown", manifest.name());
    format_ = static_cast<Format>(known - kFormats.begin());
    json.at("version").get_to(version_);
    if (version_ < 1 || version_ > known->latest_version) {
      fail("{} has format version {}, and this Tidemill reads up to {}; upgrade Tidemill",
           manifest.name(), version_, known->latest_version);
    }
    json.at("generation").get_to(name_);
    for (const auto& file : json.at("files")) {
      files_.push_back({file.at("name"), file.at("bytes"), file.at("xxh3")});
      const std::string& name = files_.back().name;
      if (name.empty() || name.starts_with('.') || name.find('/') != std::string::npos) {
        fail("{} is damaged: it lists {}", manifest.name(), quote(name));
      }
    }
  } catch (const nlohmann::json::exception& error) {
    fail("{} is damaged: {}", manifest.name(), error.what());
  }
  if (generation_number(name_) == 0) fail("{} is damaged: it names no generation", manifest.name());
}

Generation Generation::with_checksum(const io::Location& folder, const std::string& checksum) {
  Generation current(folder);
  if (current.checksum() == checksum) return current;
  for (const io::Location::Entry& entry : folder.list()) {
    if (generation_number(entry.name) == 0) continue;
    const io::Location pin = folder.child(entry.name).child(kPinFile);
    if (pin.info().kind != Kind::kFile) continue;
    if (Generation pinned(folder, pin); pinned.checksum() == checksum) return pinned;
  }
  fail("{} has got another export since, and no longer holds this one", folder.name());
}

uint64_t Generation::bytes() const {
  uint64_t total = 0;
  for (const StoredFile& file : files_) total += file.bytes;
  return total;
}

std::string Generation::checksum() const {
  Checksum all;
  for (const StoredFile& file : files_) all.add(std::as_bytes(std::span(file.checksum)));
  return all.text();
}

std::string Generation::manifest() const {
  nlohmann::ordered_json json = {{"format", kFormats.at(static_cast<size_t>(format_)).name},
                                 {"version", version_},
                                 {"generation", name_}};
  for (const StoredFile& file : files_) {
    json["files"].push_back({{"name", file.name}, {"bytes", file.bytes}, {"xxh3", file.checksum}});
  }
  return json.dump(1) + "\n";
}

const StoredFile& Generation::file(const std::string& name) const {
  const auto found = std::ranges::find(files_, name, &StoredFile::name);
  if (found == files_.end()) {
    fail("{} is damaged: it does not list {}", folder_.child(io::kModelManifest).name(), name);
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

void Generation::stream(const std::string& name, const WriteBytes& write) const {
  read(name, [&, left = file(name).bytes](const ReadBytes& read) mutable {
    for (std::vector<std::byte> piece; left > 0; left -= piece.size()) {
      piece.resize(std::min<uint64_t>(left, 256 << 10));
      read(piece);
      write(piece);
    }
    return true;
  });
}

std::string Generation::read_whole(const std::string& name) const {
  std::string text(file(name).bytes, '\0');
  read(name, [&](const ReadBytes& read) {
    read(std::as_writable_bytes(std::span(text)));
    return true;
  });
  return text;
}

std::shared_ptr<const std::byte> Generation::map(const std::string& name) const {
  const StoredFile& expected = file(name);
  if (!folder_.is_local()) {
    const std::unique_ptr<Descriptor> fetched = nameless_file();
    stream(name, [&](std::span<const std::byte> bytes) {
      fetched->write({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    });
    return map_file(*fetched, expected.bytes);
  }
  std::shared_ptr<const std::byte> mapped =
      map_file(Descriptor(folder_.child(name_).child(name).path(), O_RDONLY), expected.bytes);
  Checksum checksum;
  checksum.add({mapped.get(), expected.bytes});
  if (checksum.text() != expected.checksum) fail_damaged(name, "its checksum does not match");
  return mapped;
}

void Generation::pin() const {
  const io::Location pin = folder_.child(name_).child(kPinFile);
  if (pin.info().kind == Kind::kMissing) io::write_file(pin, manifest());
}

std::optional<std::string> current_generation(const io::Location& folder) {
  try {
    return Generation(folder).name();
  } catch (const Error&) {
    return std::nullopt;
  }
}

void with_latest_generation(const io::Location& folder,
                            const std::function<void(const Generation&)>& use) {
  constexpr int kAttempts = 20;
  for (int attempt = 1;; ++attempt) {
    const Generation generation(folder);
    try {
      use(generation);
      return;
    } catch (const Error&) {
      if (attempt == kAttempts || current_generation(folder) == generation.name()) throw;
    }
  }
}

}  // namespace tidemill::model
