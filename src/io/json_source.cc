#include "io/json_source.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/builder_binary.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/arrow_status.h"
#include "base/text.h"
#include "io/json_rows.h"

namespace tidemill::io {
namespace {

Batch decode(const TextBlock& block, const std::string& name,
             const std::function<bool(std::string_view)>& wanted) {
  block.require_utf8(name);
  auto origin = std::make_shared<Origin>(
      Origin{.name = name, .fields_vary = true, .cells = Origin::Cells::kText});
  arrow::FieldVector fields;
  JsonRows decoder([&](std::string_view field) -> std::optional<size_t> {
    origin->columns.emplace_back(field);
    if (wanted && !wanted(field)) return std::nullopt;
    fields.push_back(arrow::field(std::string(field), arrow::utf8_view()));
    return fields.size() - 1;
  });
  std::vector<int64_t> lines;
  int64_t line = block.first_line;
  for (const std::string_view text : split(block.text, '\n')) {
    if (!trim(text).empty()) {
      try {
        decoder.add(text);
      } catch (const RowError& error) {
        fail("{}, line {}: {}", name, line, error.what());
      }
      lines.push_back(line);
    }
    ++line;
  }
  arrow::ArrayVector columns;
  for (size_t c = 0; c < fields.size(); ++c) {
    const TextCells cells = decoder.cells(c);
    columns.push_back(std::make_shared<arrow::StringViewArray>(
        arrow::utf8_view(), decoder.size(),
        arrow::Buffer::FromString(std::string(reinterpret_cast<const char*>(cells.views.data()),
                                              cells.views.size_bytes())),
        arrow::BufferVector{arrow::Buffer::FromString(std::string(cells.long_texts))}));
  }
  return {arrow::RecordBatch::Make(arrow::schema(fields), decoder.size(), columns),
          std::move(origin),
          [lines = std::move(lines)](int64_t row) { return fmt::format("line {}", lines[row]); }};
}

Batch lines_of(const TextBlock& block, const std::string& name) {
  arrow::BinaryBuilder texts;
  std::vector<int64_t> lines;
  for (int64_t line = block.first_line; const std::string_view text : split(block.text, '\n')) {
    if (!trim(text).empty()) {
      check(texts.Append(trim(text)), name);
      lines.push_back(line);
    }
    ++line;
  }
  const int64_t count = std::ssize(lines);
  return {arrow::RecordBatch::Make(arrow::schema({arrow::field("json", arrow::binary())}), count,
                                   {unwrap(texts.Finish(), name)}),
          std::make_shared<Origin>(Origin{.name = name, .cells = Origin::Cells::kJsonLines}),
          [lines = std::move(lines)](int64_t row) { return fmt::format("line {}", lines[row]); }};
}

class JsonSource final : public Source {
 public:
  JsonSource(TextBlocks blocks, std::string name, const ReadOptions& options)
      : blocks_(std::move(blocks)),
        name_(std::move(name)),
        wanted_(options.wanted),
        keep_lines_(options.keep_json_lines) {}

  Piece next() override {
    std::optional<TextBlock> block = blocks_.next({.quoting = false});
    if (!block) return {};
    return [block = std::move(*block), name = name_, wanted = wanted_, keep = keep_lines_] {
      return keep ? lines_of(block, name) : decode(block, name, wanted);
    };
  }

 private:
  TextBlocks blocks_;
  std::string name_;
  std::function<bool(std::string_view)> wanted_;
  bool keep_lines_;
};

}  // namespace

std::unique_ptr<Source> open_json_lines(TextBlocks blocks, const std::string& name,
                                        const ReadOptions& options) {
  return std::make_unique<JsonSource>(std::move(blocks), name, options);
}

}  // namespace tidemill::io
