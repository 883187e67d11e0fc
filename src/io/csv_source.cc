#include "io/csv_source.h"

#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/bit_util.h>

#include "base/arrow_status.h"
#include "base/text.h"
#include "io/csv_layout.h"
#include "io/text_column.h"
#include "io/text_scan.h"

namespace tidemill::io {
namespace {

class CsvDecoder {
 public:
  CsvDecoder(const CsvLayout& layout, const std::string& name, const ReadOptions& options)
      : origin_(std::make_shared<Origin>(Origin{.name = name,
                                                .columns = layout.columns,
                                                .positional = layout.data_offset == 0,
                                                .cells = Origin::Cells::kText,
                                                .decimal_commas = layout.delimiter == ';'})),
        dialect_{layout.delimiter, options.quoting, options.quote},
        exact_(options.exact_cells),
        skip_empty_rows_(exact_ ? layout.columns.size() > 1
                                : contains_ignoring_case(layout.columns, options.never_empty)) {
    arrow::FieldVector fields;
    for (uint32_t column = 0; column < layout.columns.size(); ++column) {
      if (!options.wants(layout.columns[column])) continue;
      wanted_.push_back(column);
      with_commas_.push_back(origin_->decimal_commas &&
                             !contains_ignoring_case(options.verbatim, layout.columns[column]));
      fields.push_back(arrow::field(layout.columns[column], arrow::utf8_view()));
    }
    schema_ = arrow::schema(std::move(fields));
  }

  Dialect dialect() const { return dialect_; }

  Batch decode(const TextBlock& block) const {
    block.require_utf8(origin_->name);
    thread_local Tokens tokens;
    tokenize(block.text, dialect_, tokens);
    if (const auto quote = tokens.stray_quote ? tokens.stray_quote : tokens.open_quote) {
      fail("{}, line {}: a quote is never closed; {}", origin_->name, block.line_at(*quote),
           kQuotingHint);
    }
    std::vector<uint32_t> rows = find_rows(block, tokens);
    arrow::ArrayDataVector columns;
    columns.reserve(wanted_.size());
    for (size_t i = 0; i < wanted_.size(); ++i) {
      const uint32_t* const starts = tokens.starts.data() + wanted_[i];
      columns.push_back(exact_ ? exact_column(block, starts, rows)
                               : decode_column(block, starts, rows, with_commas_[i]));
    }
    auto batch = arrow::RecordBatch::Make(schema_, std::ssize(rows), std::move(columns));
    for (uint32_t& row : rows) row = tokens.starts[row];
    return {std::move(batch), origin_, [block, offsets = std::move(rows)](int64_t row) {
              return fmt::format("line {}", block.line_at(offsets[row]));
            }};
  }

 private:
  // As where files were joined with cat. Under a single column, it could be a value.
  bool repeats_header(const TextBlock& block, const Tokens& tokens, uint32_t first) const {
    for (const std::string& name : origin_->columns) {
      std::string_view cell = tokens.cell(block.text, first++);
      if (cell.starts_with(kByteOrderMark)) cell.remove_prefix(kByteOrderMark.size());
      // Spares nearly every row the copy.
      if (cell.find(name) == std::string_view::npos) return false;
      if (cell != name &&
          trim(cell.starts_with(dialect_.quote) ? unquote(cell) : std::string(cell)) != name) {
        return false;
      }
    }
    return origin_->columns.size() > 1;
  }

  // The first cell of each record that is a row.
  std::vector<uint32_t> find_rows(const TextBlock& block, const Tokens& tokens) const {
    const size_t width = origin_->columns.size();
    std::vector<uint32_t> rows;
    rows.reserve(tokens.record_count());
    for (size_t record = 0; record < tokens.record_count(); ++record) {
      const uint32_t first = tokens.records[record];
      const uint32_t cells = tokens.width(record);
      if (cells == 1 && trim(tokens.cell(block.text, first)).empty()) continue;
      if (skip_empty_rows_ || cells != width) {
        uint32_t blank = 0;
        while (blank < cells && is_blank(tokens.cell(block.text, first + blank))) ++blank;
        if (blank == cells) continue;
      }
      if (width == 1 && cells > 1) {
        fail(
            "{}, line {}: the row has {} cells, but the file has one column; is {:?} its "
            "delimiter?",
            origin_->name, block.line_at(tokens.starts[first]), cells, dialect_.delimiter);
      }
      if (cells != width) {
        fail("{}, line {}: the row has {} cell{}, but the file has {} columns", origin_->name,
             block.line_at(tokens.starts[first]), cells, cells == 1 ? "" : "s", width);
      }
      if (!repeats_header(block, tokens, first)) rows.push_back(first);
    }
    return rows;
  }

  std::shared_ptr<arrow::ArrayData> decode_column(const TextBlock& block, const uint32_t* starts,
                                                  const std::vector<uint32_t>& rows,
                                                  bool commas) const {
    const int64_t count = std::ssize(rows);
    const char* const text = block.text.data();
    TextColumn column(count, block.buffer);
    const bool verbatim = !block.has_quote && !commas;
    for (int64_t row = 0; row < count; ++row) {
      const uint32_t start = starts[rows[row]];
      const uint32_t size = starts[rows[row] + 1] - 1 - start;
      if (verbatim) {
        column.set_from_block(row, text, start, size);
      } else {
        set_with_care(column, row, text, start, size, commas);
      }
    }
    return column.finish(arrow::utf8_view());
  }

  std::shared_ptr<arrow::ArrayData> exact_column(const TextBlock& block, const uint32_t* starts,
                                                 const std::vector<uint32_t>& rows) const {
    const char* const text = block.text.data();
    TextColumn column(std::ssize(rows), block.buffer);
    const auto present = unwrap(arrow::AllocateEmptyBitmap(std::ssize(rows)), origin_->name);
    for (int64_t row = 0; row < std::ssize(rows); ++row) {
      const std::string_view cell =
          trim({text + starts[rows[row]], text + starts[rows[row] + 1] - 1});
      if (!cell.empty()) arrow::bit_util::SetBit(present->mutable_data(), row);
      // After a space, a quote opens nothing, though it may still enclose the cell.
      const bool is_quoted =
          block.has_quote && cell.size() > 1 && cell.front() == dialect_.quote &&
          (cell.data() == text + starts[rows[row]] || cell.back() == dialect_.quote);
      if (is_quoted) {
        set_with_care(column, row, text, cell.data() - text, cell.size(), false);
      } else {
        column.set_from_block(row, text, cell.data() - text, cell.size());
      }
    }
    return column.finish(arrow::utf8_view(), present);
  }

  void set_with_care(TextColumn& column, int64_t row, const char* text, uint32_t start,
                     uint32_t size, bool commas) const {
    std::string_view cell(text + start, size);
    if (dialect_.quoting && cell.starts_with(dialect_.quote)) {
      if (cell.find(dialect_.quote, 1) != size - 1) {
        column.set_copy(row, unquote(cell));
        return;
      }
      cell = {text + ++start, size -= 2};
    }
    // Spreadsheets separate with semicolons where the comma is the decimal mark.
    if (const auto number = commas ? plain_decimal(cell, ',') : std::nullopt) {
      column.set_copy(row, *number);
    } else {
      column.set_from_block(row, text, start, size);
    }
  }

  std::shared_ptr<const Origin> origin_;
  Dialect dialect_;
  bool exact_;
  bool skip_empty_rows_;
  std::vector<uint32_t> wanted_;
  std::vector<bool> with_commas_;
  std::shared_ptr<arrow::Schema> schema_;
};

class CsvSource final : public Source {
 public:
  CsvSource(TextBlocks blocks, std::shared_ptr<const CsvDecoder> decoder)
      : blocks_(std::move(blocks)), decoder_(std::move(decoder)) {}

  Piece next() override {
    std::optional<TextBlock> block = blocks_.next(decoder_->dialect());
    // A file with only a header still has columns to check.
    if (std::exchange(first_, false) && !block) block = TextBlock{.text = ""};
    if (!block) return {};
    return [decoder = decoder_, block = std::move(*block)] { return decoder->decode(block); };
  }

 private:
  TextBlocks blocks_;
  std::shared_ptr<const CsvDecoder> decoder_;
  bool first_ = true;
};

}  // namespace

std::unique_ptr<Source> open_csv(TextBlocks blocks, const std::string& name,
                                 const ReadOptions& options) {
  constexpr int64_t kLinesWanted = 8;
  size_t size = 32 << 10;
  while (size < kMaxRowBytes && blocks.peek(size).size() == size &&
         survey(blocks.peek(size)).newlines < kLinesWanted) {
    size *= 2;
  }
  const std::string_view head = blocks.peek(size);
  const CsvLayout layout = find_csv_layout(head, head.size() < size, options, name);
  if (layout.columns.empty()) {
    if (head.size() < size && trim(head).empty()) return nullptr;
    fail("{}: no row ends in the first {} bytes; a quote may be left open; {}", name, head.size(),
         kQuotingHint);
  }
  TextBlock{.text = head.substr(0, layout.data_offset)}.require_utf8(name);
  blocks.skip(layout.data_offset);
  return std::make_unique<CsvSource>(std::move(blocks),
                                     std::make_shared<CsvDecoder>(layout, name, options));
}

}  // namespace tidemill::io
