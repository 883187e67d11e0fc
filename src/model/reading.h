#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "io/lookahead.h"
#include "model/model.h"

namespace tidemill::model {

// Lines of a schema file: the file's path, or the lines themselves.
struct SchemaText {
  std::optional<std::string> path;
  std::optional<std::vector<std::string>> lines;

  bool given() const { return path || lines; }
  std::string name(std::string_view option) const;
  std::string read() const;
};

// What the user says about the layout of some data. What is left out is as in training.
struct DataOptions {
  std::optional<bool> header;
  SchemaText column_names;
  std::optional<std::string> delimiter;
  std::optional<bool> quoting;
  int threads = 0;
};

// How to read `columns`, or all if there are none, from data that is like the data in `trained`.
io::ReadOptions read_options(const DataLayout& trained, const DataOptions& options,
                             const std::vector<std::string>& columns);

// For a model that no run has shown any data.
DataLayout stated_layout(const std::string& label, const DataOptions& options);

// Starts a pass over data for a model, having checked that it has `columns`.
std::unique_ptr<io::Lookahead> open_with_columns(const io::Dataset& data,
                                                 const io::ReadOptions& options,
                                                 const std::vector<std::string>& columns,
                                                 Progress& progress);

// Fails if the data has no rows.
io::Origin origin_with_rows(const io::Lookahead& source, const io::Dataset& data);

// Fails for a column that the data lacks. JSON rows may leave fields out, so there it takes all of
// `columns` being absent, and otherwise they get a note.
void require_columns(const io::Origin& origin, const std::vector<std::string>& columns,
                     Progress& progress);

// The column as `origin` spells it. Without a header, a number also names a column by position.
std::string resolve_column(const io::Origin& origin, const std::string& name, bool header);

}  // namespace tidemill::model
