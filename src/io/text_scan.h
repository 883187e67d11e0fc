#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace tidemill::io {

// How many readable bytes must follow the text given to tokenize().
constexpr size_t kTextPadding = 64;

struct TextSurvey {
  int64_t newlines = 0;
  bool has_quote = false;
};

TextSurvey survey(std::string_view text);

struct Dialect {
  char delimiter = ',';
  bool quoting = true;
  char quote = '"';
};

// Where the cells and records of delimited text are. Cells keep their quotes. CR and LF each end a
// record, so CRLF gives an extra blank one.
struct Tokens {
  // Cell i is the text from starts[i] up to starts[i + 1] - 1. Further entries are scratch.
  std::vector<uint32_t> starts;
  // Record r has the cells from records[r] up to records[r + 1].
  std::vector<uint32_t> records;
  // The position of a quote that never closes. Its record is left out.
  std::optional<uint32_t> open_quote;
  // The first quote that closes on a later line, in the middle of a cell. It has swallowed rows.
  std::optional<uint32_t> stray_quote;

  size_t record_count() const { return records.size() - 1; }
  uint32_t width(size_t record) const { return records[record + 1] - records[record]; }
  std::string_view cell(std::string_view text, size_t index) const {
    return text.substr(starts[index], starts[index + 1] - 1 - starts[index]);
  }
};

// Follows Arrow's dialect: a quote is special only at the start of a cell, and is doubled inside.
void tokenize(std::string_view text, Dialect dialect, Tokens& tokens);

}  // namespace tidemill::io
