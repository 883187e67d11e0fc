#include "io/json_source.h"

#include <arrow/array/array_binary.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/error.h"
#include "base/text.h"
#include "io/json_rows.h"

namespace tidemill::io {
namespace {

Batch decode(const TextBlock& block, const std::string& name,
             const std::function<bool(std::string_view)>& wanted) {
  block.require_utf8(name);
  auto origin = std::make_shared<Origin>(Origin{.name = name, .fields_vary = true});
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

class JsonSource final : public Source {
 public:
  JsonSource(TextBlocks blocks, std::string name, const ReadOptions& options)
      : blocks_(std::move(blocks)), name_(std::move(name)), wanted_(options.wanted) {}

  Piece next() override {
    std::optional<TextBlock> block = blocks_.next({.quoting = false});
    if (!block) return {};
    return [block = std::move(*block), name = name_, wanted = wanted_] {
      return decode(block, name, wanted);
    };
  }

 private:
  TextBlocks blocks_;
  std::string name_;
  std::function<bool(std::string_view)> wanted_;
};

}  // namespace

std::unique_ptr<Source> open_json_lines(TextBlocks blocks, const std::string& name,
                                        const ReadOptions& options) {
  return std::make_unique<JsonSource>(std::move(blocks), name, options);
}

}  // namespace tidemill::io
