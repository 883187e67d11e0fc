#include "io/find_files.h"

#include <fnmatch.h>

#include <algorithm>
#include <span>

#include "base/error.h"

namespace tidemill::io {
namespace {

using Kind = Location::Kind;

constexpr int kMaxDepth = 32;

bool is_marker(std::string_view name) { return name.starts_with('.') || name.starts_with('_'); }

bool has_wildcard(std::string_view path) {
  return path.find_first_of("*?[") != std::string_view::npos;
}

// Adds the files under `folder` that match the remaining `steps` of a glob. With none left, all do.
void add_matches(const Location& folder, std::span<const std::string> steps, int depth,
                 std::vector<InputFile>& files) {
  if (depth > kMaxDepth) fail("{} is more than {} folders deep", folder.name(), kMaxDepth);
  const bool any_depth = !steps.empty() && steps.front() == "**";
  const auto here = any_depth ? steps.subspan(1) : steps;
  const std::vector<Location::Entry> entries = folder.list();
  if (here.empty() && std::ranges::count(entries, kModelManifest, &Location::Entry::name) > 0) {
    if (depth == 0) fail("{} is a model, not data", folder.name());
    return;
  }
  for (const Location::Entry& entry : entries) {
    if (entry.name == "_delta_log" && here.empty()) {
      fail("{} is a Delta table, whose folder also holds deleted rows: pass its rows as a table",
           folder.name());
    }
    if (is_marker(entry.name) && (here.empty() || !is_marker(here.front()))) continue;
    const bool matches =
        here.empty() || ::fnmatch(here.front().c_str(), entry.name.c_str(), 0) == 0;
    const auto rest = here.empty() ? here : here.subspan(1);
    const Location location = folder.child(entry.name);
    if (entry.info.kind == Kind::kFolder && (matches || any_depth)) {
      add_matches(location, matches ? rest : steps, depth + 1, files);
    } else if (entry.info.kind == Kind::kFile && matches && rest.empty()) {
      files.push_back({location, entry.info, true});
    }
  }
}

void add_pattern(const std::string& pattern, std::vector<InputFile>& files) {
  Location location(pattern);
  const std::string name = location.name();
  const Location::Info info = location.info();
  if (info.kind == Kind::kFile || info.kind == Kind::kStream) {
    files.push_back({location, info});
    return;
  }
  std::vector<std::string> steps;
  if (info.kind == Kind::kMissing) {
    for (; has_wildcard(location.path()); location = location.parent()) {
      steps.emplace(steps.begin(), location.base_name());
    }
    if (steps.empty()) fail("{}: no such file or folder", name);
  }
  const size_t before = files.size();
  add_matches(location, steps, 0, files);
  if (files.size() > before) return;
  if (steps.empty()) fail("{}: the folder has no data files", name);
  fail("{}: no file matches", name);
}

}  // namespace

std::vector<InputFile> find_files(const std::vector<std::string>& patterns) {
  if (patterns.empty()) fail("no data was given");
  std::vector<InputFile> files;
  for (size_t input = 0; input < patterns.size(); ++input) {
    const size_t before = files.size();
    add_pattern(patterns[input], files);
    for (size_t i = before; i < files.size(); ++i) files[i].input = input;
  }
  return files;
}

}  // namespace tidemill::io
