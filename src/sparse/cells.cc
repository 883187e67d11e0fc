#include "sparse/cells.h"

#include <arrow/array/array_dict.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/array_primitive.h>
#include <arrow/compute/api_vector.h>
#include <arrow/compute/cast.h>
#include <arrow/extension_type.h>

#include <cmath>
#include <numeric>

#include "base/arrow_status.h"

namespace tidemill::sparse {
namespace {

using Type = arrow::Type;

// The type that a column is read as, or null if it cannot be read.
std::shared_ptr<arrow::DataType> readable_type(const std::shared_ptr<arrow::DataType>& type) {
  switch (type->id()) {
    case Type::NA:
    case Type::INT32:
    case Type::UINT64:
    case Type::FLOAT:
    case Type::DOUBLE:
      return type;
    case Type::HALF_FLOAT:
      return arrow::float32();
    case Type::FIXED_SIZE_BINARY:
      return arrow::large_binary();
    default:
      if (arrow::is_base_binary_like(type->id()) || arrow::is_binary_view_like(type->id())) {
        return type;
      }
      if (arrow::is_integer(type->id())) return arrow::int64();
      return arrow::is_nested(type->id()) ? nullptr : arrow::large_utf8();
  }
}

// 5.0 becomes 5, and 10:00:00.000 becomes 10:00:00 whatever the unit of its column.
std::string_view without_zero_fraction(std::string_view value) {
  const size_t point = value.find_last_not_of('0');
  if (point == std::string_view::npos || value[point] != '.' || point + 1 == value.size()) {
    return value;
  }
  const std::string_view whole = value.substr(0, point);
  const std::string_view digits = whole.substr(whole.starts_with('-') ? 1 : 0);
  if (digits == "0") return digits;
  const bool is_integer = all_digits(digits) && !digits.starts_with('0');
  const bool is_time = point >= 8 && value[point - 3] == ':' && value[point - 6] == ':';
  return is_integer || is_time ? whole : value;
}

}  // namespace

std::string_view canonical(std::string_view value) {
  while (value.starts_with(' ')) value.remove_prefix(1);
  while (value.ends_with(' ')) value.remove_suffix(1);
  if (value == "none") return {};
  if (value == "True" || value == "TRUE") return "true";
  if (value == "False" || value == "FALSE") return "false";
  if (value.size() > 4 && value[value.size() - 3] == '+' && value[value.size() - 4] == 'e') {
    // How Python and pandas write a whole float from 1e+16 on.
    thread_local std::string digits;
    if (const std::optional<double> number = parse_number(value)) {
      return digits = number_text(*number);
    }
  }
  return value.ends_with('0') ? without_zero_fraction(value) : value;
}

std::optional<double> to_number(std::string_view text) {
  constexpr size_t kExactDigits = 15;
  if (text.empty()) return NAN;
  if (text.size() <= kExactDigits && all_digits(text)) {
    int64_t whole = 0;
    for (const char digit : text) whole = whole * 10 + (digit - '0');
    return static_cast<double>(whole);
  }
  text = trim(text);
  if (const std::optional<double> number = parse_number(text)) return number;
  if (const std::optional<std::string> plain = plain_decimal(text, '.')) {
    return parse_number(*plain);
  }
  for (const std::string_view word : {"", "none", "na", "n/a", "#n/a", "<na>", "null", "\\n"}) {
    if (equal_ignoring_case(text, word)) return NAN;
  }
  return std::nullopt;
}

std::optional<double> to_number_or_flag(std::string_view text) {
  if (const std::optional<double> number = to_number(text)) return number;
  text = trim(text);
  if (equal_ignoring_case(text, "true") || equal_ignoring_case(text, "yes")) return 1;
  if (equal_ignoring_case(text, "false") || equal_ignoring_case(text, "no")) return 0;
  return std::nullopt;
}

Cells::Cells(std::shared_ptr<arrow::Array> column, std::string_view name)
    : row_count_(column->length()) {
  while (!values_) {
    switch (column->type_id()) {
      case Type::EXTENSION:
        column = static_cast<const arrow::ExtensionArray&>(*column).storage();
        break;
      case Type::DICTIONARY:
        column = open_dictionary(*column);
        break;
      case Type::LIST:
        column = open_lists<arrow::ListArray>(*column);
        break;
      case Type::LARGE_LIST:
        column = open_lists<arrow::LargeListArray>(*column);
        break;
      case Type::LIST_VIEW:
        column = open_lists<arrow::ListViewArray>(*column);
        break;
      case Type::LARGE_LIST_VIEW:
        column = open_lists<arrow::LargeListViewArray>(*column);
        break;
      case Type::FIXED_SIZE_LIST:
        column = open_lists<arrow::FixedSizeListArray>(*column);
        break;
      default:
        values_ = convert(column, name)->data();
    }
  }
}

arrow::Type::type Cells::type() const { return values_->type->id(); }

const ShortText* Cells::views() const {
  if (!values_) return texts_.views.data();
  const bool usable = direct_ && arrow::is_binary_view_like(type()) && values_->GetNullCount() == 0;
  return usable ? values_->GetValues<ShortText>(1) : nullptr;
}

bool Cells::ignore_nulls() {
  if (!values_) return false;
  const bool safe = arrow::is_numeric(type()) || arrow::is_binary_view_like(type());
  if (!direct_ || !safe || values_->GetNullCount() == 0) return false;
  values_ = values_->Copy();
  values_->buffers[0] = nullptr;
  values_->null_count = 0;
  return true;
}

void Cells::clear_nulls(std::span<const ShortText> texts, ShortText* out) const {
  const uint8_t* const validity = values_->buffers[0]->data();
  int64_t bit = values_->offset;
  for (const ShortText text : texts) {
    const uint64_t mask = -uint64_t{arrow::bit_util::GetBit(validity, bit++)};
    *out++ = {text.head & mask, text.tail & mask};
  }
}

void Cells::make_indirect(int64_t length) {
  if (!std::exchange(direct_, false)) return;
  rows_.resize(length);
  picks_.resize(length);
  std::iota(rows_.begin(), rows_.end(), 0);
  std::iota(picks_.begin(), picks_.end(), 0);
}

template <class Lists>
std::shared_ptr<arrow::Array> Cells::open_lists(const arrow::Array& array) {
  const auto& lists = static_cast<const Lists&>(array);
  from_lists_ = true;
  make_indirect(array.length());
  const std::vector<uint32_t> rows = std::exchange(rows_, {});
  const std::vector<int64_t> picks = std::exchange(picks_, {});
  for (size_t i = 0; i < rows.size(); ++i) {
    if (lists.IsNull(picks[i])) continue;
    const int64_t first = lists.value_offset(picks[i]);
    for (int64_t pick = first; pick < first + lists.value_length(picks[i]); ++pick) {
      rows_.push_back(rows[i]);
      picks_.push_back(pick);
    }
  }
  return lists.values();
}

std::shared_ptr<arrow::Array> Cells::open_dictionary(const arrow::Array& array) {
  const auto& coded = static_cast<const arrow::DictionaryArray&>(array);
  make_indirect(array.length());
  size_t kept = 0;
  for (size_t i = 0; i < rows_.size(); ++i) {
    if (coded.IsNull(picks_[i])) continue;
    rows_[kept] = rows_[i];
    picks_[kept++] = coded.GetValueIndex(picks_[i]);
  }
  rows_.resize(kept);
  picks_.resize(kept);
  return coded.dictionary();
}

std::shared_ptr<arrow::Array> Cells::convert(std::shared_ptr<arrow::Array> array,
                                             std::string_view name) {
  from_times_ = array->type_id() == Type::TIMESTAMP || arrow::is_date(array->type_id());
  const auto type = readable_type(array->type());
  if (type && type->id() == array->type_id()) return array;
  const std::string context =
      fmt::format("column {} has the type {}", quote(name), array->type()->ToString());
  if (!type) fail("{}, which has no plain values", context);
  if (!direct_) {
    // The values may be those of a whole table, of which this batch uses a few.
    const arrow::Int64Array picks(std::ssize(picks_), arrow::Buffer::Wrap(picks_));
    array = unwrap(arrow::compute::Take(*array, picks), context);
    std::iota(picks_.begin(), picks_.end(), 0);
  }
  return unwrap(arrow::compute::Cast(*array, type), context);
}

}  // namespace tidemill::sparse
