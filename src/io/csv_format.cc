#include "io/csv_format.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/array_primitive.h>
#include <arrow/compute/cast.h>
#include <arrow/record_batch.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/arrow_status.h"
#include "base/text.h"

namespace tidemill::io {
namespace {

// Negative numbers and base64 ids also start with a sign. They call nothing, and must stay exact.
bool is_formula(std::string_view cell) {
  cell = trim(cell);
  if (cell.starts_with('=')) return true;
  return cell.find_first_of("+-@") == 0 && !std::ranges::all_of(cell.substr(1), [](char c) {
           return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
                  std::string_view("_-+/=. ").find(c) != std::string_view::npos;
         });
}

void append_cell(std::string_view cell, char delimiter, std::string& out, bool must_quote = false) {
  const bool quoted = must_quote || std::ranges::any_of(cell, [&](char c) {
                        return c == delimiter || c == '"' || c == '\n' || c == '\r' || c == ';';
                      });
  if (quoted) out += '"';
  if (is_formula(cell)) out += '\'';
  if (!quoted) {
    out += cell;
    return;
  }
  for (const char c : cell) out.append(c == '"' ? 2 : 1, c);
  out += '"';
}

void append_float(float number, std::string& out) {
  std::array<char, 32> text{};
  out.append(text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr);
}

}  // namespace

std::string format_csv_header(const std::vector<std::string>& names, char delimiter) {
  std::string line;
  for (const std::string& name : names) {
    append_cell(name, delimiter, line);
    line += &name == &names.back() ? '\n' : delimiter;
  }
  return line;
}

std::string format_csv_rows(const arrow::RecordBatch& rows, char delimiter, bool is_table) {
  arrow::ArrayVector columns = rows.columns();
  for (int i = 0; i < rows.num_columns(); ++i) {
    if (columns[i]->type_id() == arrow::Type::FLOAT) continue;
    columns[i] =
        unwrap(arrow::compute::Cast(*columns[i], arrow::large_utf8()),
               fmt::format("column {} cannot be written as CSV", quote(rows.column_name(i))));
  }
  std::string text;
  for (int64_t row = 0; row < rows.num_rows(); ++row) {
    for (const auto& column : columns) {
      if (column->IsValid(row) && column->type_id() == arrow::Type::FLOAT) {
        append_float(static_cast<const arrow::FloatArray&>(*column).Value(row), text);
      } else if (column->IsValid(row)) {
        const auto cell = static_cast<const arrow::LargeStringArray&>(*column).GetView(row);
        append_cell(cell, delimiter, text, is_table && (cell.empty() || trim(cell) != cell));
      } else if (is_table && columns.size() == 1) {
        // Readers skip an empty line.
        text += "\"\"";
      }
      text += &column == &columns.back() ? '\n' : delimiter;
    }
  }
  return text;
}

}  // namespace tidemill::io
