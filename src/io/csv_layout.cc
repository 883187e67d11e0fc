#include "io/csv_layout.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "base/error.h"
#include "base/text.h"
#include "io/text_scan.h"

namespace tidemill::io {
namespace {

constexpr std::string_view kDelimiters = ",\t;|\002";
constexpr size_t kRecordsExamined = 50;

using Names = std::set<std::string>;

struct Record {
  std::vector<std::string> cells;
  size_t end = 0;

  size_t filled() const { return cells.size() - std::ranges::count(cells, ""); }
  size_t matches(const Names& names) const {
    return std::ranges::count_if(cells, [&](const auto& c) { return names.contains(lower(c)); });
  }
};

// The first lines as one delimiter splits them.
struct LayoutReading {
  char delimiter = ',';
  std::vector<Record> records;
  size_t usual_width = 0;
  size_t records_of_usual_width = 0;
};

Names lower_names(const std::vector<std::string>& names) {
  Names result;
  for (const std::string& name : names) result.insert(lower(name));
  result.erase("");
  return result;
}

LayoutReading read_with(Dialect dialect, std::string_view text, bool whole_file) {
  Tokens tokens;
  tokenize(text, dialect, tokens);
  LayoutReading reading{dialect.delimiter};
  std::map<size_t, size_t> widths;
  for (size_t r = 0; r < tokens.record_count() && reading.records.size() < kRecordsExamined; ++r) {
    Record record{.end = tokens.starts[tokens.records[r + 1]]};
    if (record.end > text.size() && !whole_file) break;
    // One cell past the limit is enough to refuse the file.
    for (size_t c = 0; c < std::min<size_t>(tokens.width(r), kMaxColumns + 1); ++c) {
      const std::string_view cell = tokens.cell(text, tokens.records[r] + c);
      const bool quoted = dialect.quoting && cell.starts_with(dialect.quote);
      record.cells.emplace_back(trim(quoted ? unquote(cell) : std::string(cell)));
    }
    if (record.cells.size() == 1 && record.filled() == 0) continue;
    const size_t count = ++widths[record.cells.size()];
    if (std::pair(count, record.cells.size()) >
        std::pair(reading.records_of_usual_width, reading.usual_width)) {
      reading.records_of_usual_width = count;
      reading.usual_width = record.cells.size();
    }
    reading.records.push_back(std::move(record));
  }
  return reading;
}

// The first line that is not a title, a note or a comment above the table.
const Record& find_header(const LayoutReading& reading, const Names& expected) {
  for (const Record& record : reading.records) {
    const bool full_width = record.cells.size() == reading.usual_width;
    if (record.matches(expected) > 0 && (full_width || record.filled() > 1)) return record;
    if (full_width && record.filled() > 2 && 2 * record.filled() > reading.usual_width) break;
  }
  for (const Record& record : reading.records) {
    if (2 * record.filled() > reading.usual_width) return record;
  }
  return reading.records.front();
}

auto plausibility(const LayoutReading& reading, const ReadOptions& options, const Names& expected) {
  const size_t matches = options.header ? find_header(reading, expected).matches(expected) : 0;
  const bool fits_names = !options.header && reading.usual_width == options.names.size();
  const bool splits = reading.usual_width > 1;
  const bool regular = 5 * reading.records_of_usual_width >= 4 * reading.records.size();
  return std::tuple(matches, fits_names, splits && reading.delimiter == options.usual_delimiter,
                    splits, regular, reading.usual_width);
}

}  // namespace

CsvLayout find_csv_layout(std::string_view head, bool whole_file, const ReadOptions& options,
                          std::string_view source) {
  const std::string padded = std::string(head) + std::string(kTextPadding, '\0');
  head = std::string_view(padded).substr(0, head.size());
  const Names expected = lower_names(options.expected);

  std::string candidates(kDelimiters);
  if (options.usual_delimiter) candidates.insert(0, 1, *options.usual_delimiter);
  if (options.delimiter) candidates = std::string(1, *options.delimiter);
  LayoutReading best;
  for (const char delimiter : candidates) {
    LayoutReading reading =
        read_with({delimiter, options.quoting, options.quote}, head, whole_file);
    if (reading.records.empty()) continue;
    if (best.records.empty() ||
        plausibility(reading, options, expected) > plausibility(best, options, expected)) {
      best = std::move(reading);
    }
  }
  if (best.records.empty()) return {};

  const Record& first = options.header ? find_header(best, expected) : best.records.front();
  if (std::max(first.cells.size(), best.usual_width) > kMaxColumns) {
    fail("{} has more than the limit of {} columns", source, kMaxColumns);
  }
  // A file that was not expected to have a header may still repeat the names that it was given.
  if (options.header || 2 * first.matches(lower_names(options.names)) > first.cells.size()) {
    return {best.delimiter, first.cells, std::min(first.end, head.size())};
  }
  return {best.delimiter, names_by_position(options, best.usual_width, source)};
}

std::string unquote(std::string_view cell) {
  std::string value;
  const char mark = cell.front();
  cell.remove_prefix(1);
  for (size_t at = 0; (at = cell.find(mark)) != std::string_view::npos;) {
    value += cell.substr(0, at);
    cell.remove_prefix(at + 1);
    if (!cell.starts_with(mark)) break;
    value += mark;
    cell.remove_prefix(1);
  }
  return value += cell;
}

bool is_blank(std::string_view cell) { return trim(cell).empty() || cell == "\"\""; }

}  // namespace tidemill::io
