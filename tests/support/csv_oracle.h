#pragma once

#include <arrow/csv/parser.h>

#include <optional>
#include <string>
#include <vector>

#include "io/csv_layout.h"
#include "io/text_scan.h"

namespace tidemill::io {

using Records = std::vector<std::vector<std::string>>;

// The records that are not empty lines, or nothing if a quote is left open.
inline std::optional<Records> our_records(const std::string& text, char delimiter) {
  const std::string padded = text + std::string(kTextPadding, '"');
  Tokens tokens;
  tokenize(std::string_view(padded).substr(0, text.size()), {delimiter}, tokens);
  if (tokens.open_quote) return std::nullopt;
  Records records;
  for (size_t r = 0; r < tokens.record_count(); ++r) {
    if (tokens.width(r) == 1 && tokens.cell(text, tokens.records[r]).empty()) continue;
    std::vector<std::string>& cells = records.emplace_back();
    for (size_t c = tokens.records[r]; c < tokens.records[r + 1]; ++c) {
      const std::string_view cell = tokens.cell(text, c);
      cells.push_back(cell.starts_with('"') ? unquote(cell) : std::string(cell));
    }
  }
  return records;
}

// Arrow's parser wants one width, so it gets one record at a time.
inline Records arrow_records(std::string_view text, char delimiter) {
  auto options = arrow::csv::ParseOptions::Defaults();
  options.delimiter = delimiter;
  Records records;
  for (;;) {
    text.remove_prefix(std::min(text.find_first_not_of("\r\n"), text.size()));
    arrow::csv::BlockParser parser(options, -1, -1, /*max_num_rows=*/1);
    uint32_t used = 0;
    if (text.empty() || !parser.ParseFinal(text, &used).ok() || used == 0) return records;
    std::vector<std::string>& cells = records.emplace_back();
    std::ignore = parser.VisitLastRow([&](const uint8_t* data, uint32_t size, bool, bool) {
      cells.emplace_back(reinterpret_cast<const char*>(data), size);
      return arrow::Status::OK();
    });
    text.remove_prefix(used);
  }
}

}  // namespace tidemill::io
