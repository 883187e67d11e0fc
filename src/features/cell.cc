#include "features/cell.h"

#include <arrow/builder.h>
#include <arrow/table_builder.h>
#include <arrow/util/base64.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/arrow_status.h"
#include "base/text.h"
#include "base/times.h"

namespace tidemill::features {
namespace {

using Item = ValueType::Item;
using Kind = Cell::Kind;

// Past this, doubles skip integers.
constexpr double kExactIntegers = 0x1p53;

template <class Number>
bool parses(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

bool convert_number(Cell& cell, Item item) {
  const std::string_view text =
      cell.kind == Kind::kNumber ? std::string_view(cell.text) : trim(cell.text);
  const bool is_integer = parses(text, cell.integer);
  if (is_integer) {
    cell.real = static_cast<double>(cell.integer);
  } else if (!parses(text, cell.real)) {
    return false;
  }
  if (std::isnan(cell.real)) {
    cell = {Kind::kNull};
    return true;
  }
  if (item == Item::kFloat && is_integer) {
    return static_cast<__int128_t>(static_cast<float>(cell.integer)) == cell.integer;
  }
  if (item == Item::kFloat) return std::isinf(cell.real) || std::abs(cell.real) <= 0x1.fffffep127;
  if (item == Item::kDouble) {
    return !is_integer || static_cast<__int128_t>(cell.real) == cell.integer;
  }
  if (!is_integer) {
    // A larger one may have been rounded on its way here.
    if (std::abs(cell.real) > kExactIntegers || cell.real != std::floor(cell.real)) return false;
    cell.integer = static_cast<int64_t>(cell.real);
  }
  return item == Item::kInt64 || cell.integer == static_cast<int32_t>(cell.integer);
}

bool convert_item(Cell& cell, Item item, bool from_text) {
  if (cell.is_null() || (cell.kind == Kind::kNumber && cell.text == std::string_view("NaN"))) {
    cell.kind = Kind::kNull;
    return true;
  }
  const bool is_text = cell.kind == Kind::kText;
  switch (item) {
    case Item::kString:
      return is_text && is_utf8(cell.text);
    case Item::kBytes: {
      arrow::Result<std::string> bytes = arrow::util::base64_decode(cell.text);
      if (!bytes.ok() || !(is_text || cell.kind == Kind::kBase64)) return false;
      cell.text = *std::move(bytes);
      return true;
    }
    case Item::kBool: {
      const std::string word = lower(trim(cell.text));
      cell.integer = word == "true" || word == "1" ? 1 : 0;
      return cell.kind == Kind::kBool ||
             (is_text && from_text && (cell.integer == 1 || word == "false" || word == "0"));
    }
    case Item::kTime: {
      std::string_view text = trim(cell.text);
      // As BigQuery writes it.
      if (text.ends_with(" UTC")) text.remove_suffix(4);
      const std::optional<ZonedTime> read = is_text ? parse_time(text) : std::nullopt;
      if (read) cell.integer = 1000 * read->time + read->microseconds;
      return read.has_value();
    }
    default:
      return (cell.kind == Kind::kNumber || (is_text && from_text)) && convert_number(cell, item);
  }
}

arrow::Status append_item(arrow::ArrayBuilder& builder, const Cell& cell, Item item) {
  if (cell.is_null()) return builder.AppendNull();
  switch (item) {
    case Item::kBytes:
    case Item::kString:
      return static_cast<arrow::LargeBinaryBuilder&>(builder).Append(cell.text);
    case Item::kInt32:
      return static_cast<arrow::Int32Builder&>(builder).Append(static_cast<int32_t>(cell.integer));
    case Item::kInt64:
      return static_cast<arrow::Int64Builder&>(builder).Append(cell.integer);
    case Item::kDouble:
      return static_cast<arrow::DoubleBuilder&>(builder).Append(cell.real);
    case Item::kFloat:
      return static_cast<arrow::FloatBuilder&>(builder).Append(static_cast<float>(cell.real));
    case Item::kBool:
      return static_cast<arrow::BooleanBuilder&>(builder).Append(cell.integer == 1);
    default:
      return static_cast<arrow::TimestampBuilder&>(builder).Append(cell.integer);
  }
}

}  // namespace

std::string Cell::shown() const {
  if (kind == Kind::kList) return "a list";
  if (kind == Kind::kBase64) return "bytes";
  if (kind == Kind::kObject) return "an object";
  if (kind == Kind::kOther) return "of an unknown type";
  if (kind == Kind::kTyped) return type == kTime ? time_text(integer / 1000) : type.name();
  return kind == Kind::kText ? quote(text) : printable(text);
}

bool convert(Cell& cell, ValueType type, bool from_text) {
  if (cell.kind == Kind::kTyped) {
    if (std::isnan(cell.real)) cell.kind = Kind::kNull;
    return cell.type == type && (type.item != Item::kString || is_utf8(cell.text)) &&
           std::ranges::all_of(cell.items,
                               [&](Cell& each) { return convert(each, {type.item}, false); });
  }
  if (!type.is_list || cell.is_null()) return convert_item(cell, type.item, from_text);
  return cell.kind == Kind::kList && std::ranges::all_of(cell.items, [&](Cell& each) {
           return convert_item(each, type.item, from_text);
         });
}

RowBuilder::RowBuilder(const std::vector<Field>& fields)
    : fields_(fields),
      builder_(unwrap(
          arrow::RecordBatchBuilder::Make(schema_of(fields), arrow::default_memory_pool(), 1),
          "rows")) {}

RowBuilder::~RowBuilder() = default;

void RowBuilder::add(const std::vector<Cell>& cells) {
  for (size_t i = 0; i < cells.size(); ++i) add_to(i, cells[i]);
}

void RowBuilder::add_to(size_t field, const Cell& cell) {
  arrow::ArrayBuilder& column = *builder_->GetField(static_cast<int>(field));
  const ValueType type = fields_[field].type;
  if (!type.is_list || cell.is_null()) return check(append_item(column, cell, type.item), "a row");
  auto& lists = static_cast<arrow::ListBuilder&>(column);
  check(lists.Append(), "a row");
  for (const Cell& each : cell.items) {
    check(append_item(*lists.value_builder(), each, type.item), "a row");
  }
}

std::shared_ptr<arrow::RecordBatch> RowBuilder::finish() {
  return unwrap(builder_->Flush(), "rows");
}

}  // namespace tidemill::features
