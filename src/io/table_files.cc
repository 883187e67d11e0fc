#include "io/table_files.h"

#include <arrow/filesystem/filesystem.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/key_value_metadata.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/arrow_status.h"
#include "base/checksum.h"
#include "base/parallel.h"
#include "base/text.h"

namespace tidemill::io {
namespace {

std::string stamp_of(const Location& file) {
  if (file.is_local()) {
    struct stat status = {};
    if (::stat(file.path().c_str(), &status) != 0) fail_system("open", file.name());
    return fmt::format("{} {} {}.{} {}.{}", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                       status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  }
  // An object's time has only seconds.
  if (const auto facts = unwrap(file.open()->ReadMetadata(), file.name())) {
    for (const auto& [name, value] : facts->sorted_pairs()) {
      if (equal_ignoring_case(name, "etag") && !value.empty()) return value;
    }
  }
  const auto info = unwrap(file.file_system().GetFileInfo(file.path()), file.name());
  return fmt::format("{} {}", info.size(), info.mtime().time_since_epoch().count());
}

}  // namespace

TableFiles::TableFiles(const std::string& pattern)
    : name(Location(pattern).name()), files(find_files({pattern})) {
  std::erase_if(files, [](const InputFile& file) {
    return file.discovered && file.location.path().ends_with(".schema");
  });
  if (files.empty()) fail("{}: it has no data files", name);
  if (files[0].info.kind == Location::Kind::kStream) fail("{} is a pipe, and not a file", name);
}

std::string TableFiles::partition(const InputFile& file) const {
  if (!file.discovered) return "";
  const std::vector<std::string_view> given = split(name, '/');
  const std::vector<std::string_view> steps = split(file.location.name(), '/');
  std::string folders;
  for (auto step = std::ranges::mismatch(steps, given).in1; step < steps.end() - 1; ++step) {
    if (step->find('=') != std::string_view::npos) (folders += *step) += '/';
  }
  return folders;
}

std::vector<std::string> TableFiles::stored(std::vector<std::string> columns) const {
  const std::string folders = "/" + lower(partition(files[0]));
  std::erase_if(columns, [&](const std::string& column) {
    return folders.find("/" + lower(column) + "=") != std::string::npos;
  });
  return columns;
}

std::vector<std::string> TableFiles::stamps() const {
  constexpr int kRequestsAtOnce = 16;
  std::vector<std::string> stamps(files.size());
  parallel_for(files.size(), files[0].location.is_local() ? 1 : kRequestsAtOnce,
               [&](size_t i) { stamps[i] = stamp_of(files[i].location); });
  return stamps;
}

std::string file_checksum(const Location& file) {
  const auto input = file.open();
  std::vector<std::byte> block(256 << 10);
  Checksum checksum;
  while (const int64_t size = unwrap(input->Read(std::ssize(block), block.data()), file.name())) {
    checksum.add(std::span(block).first(size));
  }
  return checksum.text();
}

}  // namespace tidemill::io
