#include "io/location.h"

#include <arrow/buffer.h>
#include <arrow/filesystem/localfs.h>
#include <arrow/io/buffered.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "base/arrow_status.h"
#include "base/units.h"
#include "io/object_stores.h"
#include "io/pipe_stream.h"

namespace tidemill::io {
namespace {

std::string join(std::string_view folder, std::string_view relative) {
  if (folder == ".") return std::string(relative);
  return fmt::format("{}{}{}", folder, folder.ends_with('/') ? "" : "/", relative);
}

std::string without_last(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, std::max<size_t>(slash, 1));
}

std::string_view without_end_slashes(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path;
}

// A question mark is also a glob's wildcard, so a query must look like one.
size_t query_start(std::string_view url) {
  const size_t mark = url.rfind('?');
  if (mark == std::string_view::npos) return url.size();
  const size_t equals = url.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", mark + 1);
  return equals != std::string_view::npos && url[equals] == '=' ? mark : url.size();
}

Location::Info info_of(const arrow::fs::FileInfo& file) {
  if (file.IsFile()) return {Location::Kind::kFile, file.size()};
  if (file.IsDirectory()) return {Location::Kind::kFolder};
  return {};
}

}  // namespace

Location::Location(std::string_view url) {
  if (url.starts_with("file://")) url.remove_prefix(std::strlen("file://"));
  if (url.empty()) fail("a path is empty");
  const size_t scheme_end = url.find("://");
  if (scheme_end == std::string_view::npos) {
    file_system_ = std::make_shared<arrow::fs::LocalFileSystem>();
    path_ = without_end_slashes(url);
    name_ = path_ == "-" ? "standard input" : path_;
    return;
  }
  local_ = false;
  const std::string_view scheme = url.substr(0, scheme_end + 3);
  const std::string_view query = url.substr(query_start(url));
  const std::string_view rest = url.substr(scheme.size(), query_start(url) - scheme.size());
  const std::string_view authority = rest.substr(0, rest.find('/'));
  if (authority.find(':') < rest.rfind('@') && rest.find('@') != std::string_view::npos) {
    fail("a {} URL must not hold a password: put credentials in the environment", scheme);
  }
  const std::string_view inside = without_end_slashes(rest).substr(authority.size());
  name_ = fmt::format("{}{}{}", scheme, authority, inside);
  // Arrow gets the root alone, so that object names need no percent-encoding.
  ObjectStore store = open_object_store(url.substr(0, scheme_end), authority, query, name_);
  file_system_ = std::move(store.files);
  path_ = store.path.append(inside);
}

Location Location::child(std::string_view relative) const {
  Location result = *this;
  result.path_ = join(path_, relative);
  result.name_ = join(name_, relative);
  return result;
}

Location Location::parent() const {
  Location result = *this;
  result.path_ = without_last(path_);
  result.name_ = without_last(name_);
  return result;
}

std::string Location::identity() const {
  std::error_code ignored;
  return local_
             ? std::filesystem::weakly_canonical(std::filesystem::absolute(path_), ignored).string()
             : name_;
}

std::string_view Location::base_name() const {
  return std::string_view(path_).substr(path_.rfind('/') + 1);
}

Location::Info Location::info() const {
  if (!local_) return info_of(unwrap(file_system_->GetFileInfo(path_), name_));
  if (is_standard_stream()) return {Kind::kStream};
  struct stat status = {};
  if (::stat(path_.c_str(), &status) != 0) {
    if (errno == ENOENT || errno == ENOTDIR) return {};
    fail_system("open", name_);
  }
  if (S_ISREG(status.st_mode)) return {Kind::kFile, status.st_size};
  return {S_ISDIR(status.st_mode) ? Kind::kFolder : Kind::kStream};
}

std::vector<Location::Entry> Location::list() const {
  arrow::fs::FileSelector selector;
  selector.base_dir = path_;
  selector.allow_not_found = true;
  std::vector<Entry> entries;
  for (const auto& file : unwrap(file_system_->GetFileInfo(selector), name_)) {
    entries.push_back({file.base_name(), info_of(file)});
  }
  std::ranges::sort(entries, [](const Entry& a, const Entry& b) {
    return ::strverscmp(a.name.c_str(), b.name.c_str()) < 0;
  });
  return entries;
}

std::shared_ptr<arrow::io::RandomAccessFile> Location::open() const {
  // Arrow takes a relative path with a colon in it for a URL.
  const std::string path = local_ ? std::filesystem::absolute(path_).string() : path_;
  return unwrap(file_system_->OpenInputFile(path), name_);
}

std::shared_ptr<arrow::io::BufferedInputStream> Location::open_stream() const {
  const auto raw = local_ && info().kind == Kind::kStream ? open_pipe(*this) : open();
  // Every read from an object store is a request. Large local reads bypass the buffer.
  const int64_t buffer_bytes = local_ ? 4 << 10 : 16 << 20;
  return unwrap(
      arrow::io::BufferedInputStream::Create(buffer_bytes, arrow::default_memory_pool(), raw),
      name_);
}

std::string Location::read(int64_t max_bytes) const {
  const auto [kind, size] = info();
  if (kind == Kind::kMissing) fail("{}: no such file", name_);
  if (kind == Kind::kFolder) fail("{} is a folder, not a file", name_);
  // Reading takes as much memory as is asked for. The file may have been replaced meanwhile.
  const int64_t likely = kind == Kind::kFile ? 2 * size + (1 << 20) : max_bytes;
  auto bytes = unwrap(open_stream()->Read(std::min(likely, max_bytes) + 1), name_);
  if (likely < max_bytes && bytes->size() > likely) {
    bytes = unwrap(open_stream()->Read(max_bytes + 1), name_);
  }
  if (bytes->size() > max_bytes) fail("{} is over the limit of {}", name_, format_size(max_bytes));
  return bytes->ToString();
}

void Location::remove() const {
  const std::string context = "cannot remove " + name_;
  if (info().kind == Kind::kFolder) {
    check(file_system_->DeleteDir(path_), context);
  } else {
    check(file_system_->DeleteFile(path_), context);
  }
}

}  // namespace tidemill::io
