#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tidemill::io {

constexpr size_t kMaxColumns = 20'000;

struct ReadOptions {
  // Whether delimited text starts with the names of its columns.
  bool header = true;
  // Found from the first lines if not given.
  std::optional<char> delimiter;
  // Wins among the candidates where the names of the columns do not decide.
  std::optional<char> usual_delimiter;
  // If false, a quote is a character like any other.
  bool quoting = true;
  char quote = '"';
  // Cells are for a table's columns: a quoted one stays as it is, another loses the spaces around
  // it and is null if empty, and a line of nothing but separators is no row.
  bool exact_cells = false;
  // Names by position, for data that has none. Further columns are _c0, _c1, ... by their position.
  std::vector<std::string> names;
  // Refuse data that has no names of its own and more columns than `names`.
  bool names_are_complete = false;
  // Those of `names` that such data may leave out, in this order, as scoring data does its label.
  std::vector<std::string> optional_names;
  // Names that the header should have. They tell it from a title above it.
  std::vector<std::string> expected;
  // In a file with this column, a line of nothing but separators is not a row. In other files it
  // may be a row without values, and is kept.
  std::string never_empty;
  // Columns whose decimal commas stay, since the caller knows their types.
  std::vector<std::string> verbatim;
  // If false, a struct stays one column.
  bool open_structs = true;
  // JSON lines are not decoded, and come as one column of bytes.
  bool keep_json_lines = false;
  // The columns to decode; all if not set.
  std::function<bool(std::string_view)> wanted;

  void also_want(std::string column);
  bool wants(std::string_view column) const { return !wanted || wanted(column); }
};

// The name of a column that has no other: _c0, _c1, ...
std::string positional_name(size_t index);

// The names for `width` columns of data that has none.
std::vector<std::string> names_by_position(const ReadOptions& options, size_t width,
                                           std::string_view source);

// The names for a table's columns: its own, unless they are mere positions and `options` has names.
std::vector<std::string> names_for_table(const ReadOptions& options, std::vector<std::string> own,
                                         std::string_view source);

void check_width(size_t width, std::string_view source);

// "," or "tab", "\t", "\002" and the like.
char parse_delimiter(std::string_view text);

}  // namespace tidemill::io
