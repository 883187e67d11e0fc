#include "model/reading.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "io/location.h"

namespace tidemill::model {
namespace {

std::set<std::string> folded(const std::vector<std::string>& names) {
  std::set<std::string> result;
  for (const std::string& name : names) result.insert(lower(name));
  return result;
}

}  // namespace

std::string SchemaText::name(std::string_view option) const {
  return path ? io::Location(*path).name() : std::string(option);
}

std::string SchemaText::read() const {
  if (path) return io::Location(*path).read(4 << 20);
  return fmt::format("{}", fmt::join(lines.value_or(std::vector<std::string>()), "\n"));
}

io::ReadOptions read_options(const DataLayout& trained, const DataOptions& options,
                             const std::vector<std::string>& columns) {
  io::ReadOptions read{.header = options.header.value_or(trained.header),
                       .usual_delimiter = trained.delimiter,
                       .quoting = options.quoting.value_or(trained.quoting),
                       .names = trained.columns,
                       .names_are_complete = !trained.columns.empty(),
                       .optional_names = {trained.label, trained.weight},
                       .expected = columns,
                       .never_empty = trained.label};
  if (options.delimiter) read.delimiter = io::parse_delimiter(*options.delimiter);
  if (options.column_names.given()) {
    if (options.header.value_or(false)) fail("column_names is for data without a header");
    read.header = false;
    read.names_are_complete = false;
    read.names = sparse::parse_column_names(options.column_names.read(),
                                            options.column_names.name("column_names"));
    for (size_t i = 0; i < read.names.size(); ++i) {
      if (read.names[i].empty()) read.names[i] = io::positional_name(i);
    }
  }
  // A column that this job reads cannot be the one that the data leaves out.
  std::erase_if(read.optional_names, [&](const std::string& name) {
    return name.empty() || contains_ignoring_case(columns, name);
  });
  if (!columns.empty()) {
    read.wanted = [wanted = folded(columns)](std::string_view column) {
      return wanted.contains(lower(column));
    };
  }
  return read;
}

DataLayout stated_layout(const std::string& label, const DataOptions& options) {
  const io::ReadOptions read = read_options({}, options, {});
  return {label, "", read.names, read.header, read.delimiter, read.quoting};
}

std::unique_ptr<io::Lookahead> open_with_columns(const io::Dataset& data,
                                                 const io::ReadOptions& options,
                                                 const std::vector<std::string>& columns,
                                                 Progress& progress) {
  auto source = std::make_unique<io::Lookahead>(data.open(options), 1);
  if (!source->batches().empty()) require_columns(source->origin(), columns, progress);
  return source;
}

io::Origin origin_with_rows(const io::Lookahead& source, const io::Dataset& data) {
  if (source.batches().empty() || source.batches().back().size() == 0) {
    fail("{} has no rows", data.name);
  }
  return source.origin();
}

void require_columns(const io::Origin& origin, const std::vector<std::string>& columns,
                     Progress& progress) {
  const std::set<std::string> present = folded(origin.columns);
  std::vector<std::string> absent;
  for (const std::string& column : columns) {
    if (!present.contains(lower(column))) absent.push_back(column);
  }
  if (absent.empty()) return;
  if (!origin.fields_vary || absent.size() == columns.size()) {
    io::fail_missing_column(origin, absent.front());
  }
  progress.note(fmt::format("Not in the first rows of {}, and empty wherever absent: {}",
                            origin.name, list_names(absent)));
}

std::string resolve_column(const io::Origin& origin, const std::string& name, bool header) {
  const std::string_view wanted = trim(name);
  if (std::ranges::count(origin.columns, wanted) > 0) return std::string(wanted);
  for (size_t i = 0; i < origin.columns.size(); ++i) {
    if (equal_ignoring_case(origin.columns[i], wanted) ||
        (!header && wanted == std::to_string(i))) {
      return origin.columns[i];
    }
  }
  io::fail_missing_column(origin, name);
}

}  // namespace tidemill::model
