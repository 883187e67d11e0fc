#include "features/validator.h"

#include <arrow/array.h>
#include <arrow/builder.h>
#include <arrow/compute/api.h>
#include <arrow/record_batch.h>

#include "base/arrow_status.h"
#include "base/text.h"
#include "base/times.h"
#include "base/units.h"
#include "events/json_text.h"
#include "expr/arrays.h"
#include "expr/kernels.h"
#include "features/feature_row.h"
#include "features/json_message.h"
#include "io/json_format.h"

namespace tidemill::features {
namespace {

using Cells = io::Origin::Cells;
using Item = ValueType::Item;
using expr::Array;

constexpr size_t kMostUnknown = 100;

bool is_text(const arrow::DataType& type) {
  return arrow::is_string(type.id()) || type.id() == arrow::Type::STRING_VIEW;
}

// Whether every value that Arrow's safe cast takes is one that convert() would take alike.
bool casts_alike(const arrow::DataType& from, ValueType to) {
  const arrow::Type::type id = from.id();
  if (to.is_list) {
    // Floats may hide a NaN.
    return arrow::is_list(id) && to.item != Item::kDouble && to.item != Item::kFloat &&
           casts_alike(*from.field(0)->type(), {to.item});
  }
  switch (to.item) {
    case Item::kString:
      return is_text(from);
    case Item::kBytes:
      return arrow::is_binary(id) || id == arrow::Type::BINARY_VIEW;
    case Item::kBool:
      return id == arrow::Type::BOOL;
    case Item::kTime:
      return id == arrow::Type::TIMESTAMP;
    case Item::kInt32:
    case Item::kInt64:
      return arrow::is_integer(id);
    default:
      return arrow::is_integer(id) || id == arrow::Type::FLOAT || id == arrow::Type::DOUBLE;
  }
}

template <class Number, class Test>
bool any_value(const arrow::Array& values, Test test) {
  const Number* const numbers = values.data()->GetValues<Number>(1);
  const expr::Presence presence(values);
  bool found = false;
  for (int64_t row = 0; row < values.length(); ++row) {
    found |= presence.has(row) && test(numbers[row]);
  }
  return found;
}

Array without_nan(const Array& values) {
  if (values->type_id() == arrow::Type::DOUBLE) return expr::nan_to_null(values).make_array();
  const bool has_nan = values->type_id() == arrow::Type::FLOAT &&
                       any_value<float>(*values, [](float x) { return std::isnan(x); });
  if (!has_nan) return values;
  return expr::call("if_else",
                    {expr::call("is_nan", {values}), arrow::MakeNullScalar(values->type()), values})
      .make_array();
}

// Null if any value needs a closer look.
Array cast_whole(Array values, ValueType type) {
  if (values->type_id() == arrow::Type::DICTIONARY) {
    const auto& coded = static_cast<const arrow::DictionaryArray&>(*values);
    if (!casts_alike(*coded.dictionary()->type(), type)) return nullptr;
    const expr::Type plain =
        is_text(*coded.dictionary()->type()) ? arrow::large_utf8() : coded.dictionary()->type();
    values = expr::convert(values, plain).make_array();
  }
  values = without_nan(values);
  if (values->null_count() == values->length()) {
    return unwrap(arrow::MakeArrayOfNull(type.arrow(), values->length()), "a column");
  }
  const auto is_past = [&](double limit) {
    return values->type_id() == arrow::Type::DOUBLE &&
           any_value<double>(*values, [limit](double x) { return std::abs(x) > limit; });
  };
  // pandas turns integers with a gap into doubles.
  const bool to_integer = type == ValueType{Item::kInt32} || type == ValueType{Item::kInt64};
  if (!casts_alike(*values->type(), type) &&
      !(to_integer && values->type_id() == arrow::Type::DOUBLE && !is_past(0x1p53))) {
    return nullptr;
  }
  if (type.item == Item::kFloat && is_past(0x1.fffffep127)) return nullptr;
  arrow::compute::CastOptions options;
  options.allow_time_truncate = true;
  return arrow::compute::Cast(*values, type.arrow(), options).ValueOr(nullptr);
}

// As 1.200, which has a fraction or is over a thousand.
bool may_be_thousands(std::string_view number) {
  if (number.starts_with('-')) number.remove_prefix(1);
  const size_t dot = number.find('.');
  return dot >= 1 && dot <= 3 && number.size() == dot + 4 && number[0] != '0' &&
         all_digits(number.substr(0, dot)) && all_digits(number.substr(dot + 1));
}

// A cell of CSV.
void append_text_cell(std::string& text, const arrow::Array& values, int64_t row, bool commas) {
  std::string_view cell;
  if (values.IsValid(row)) {
    cell = trim(values.type_id() == arrow::Type::STRING_VIEW
                    ? static_cast<const arrow::StringViewArray&>(values).GetView(row)
                    : static_cast<const arrow::LargeStringArray&>(values).GetView(row));
  }
  if (cell.empty()) {
    text += "null";
  } else if (commas && may_be_thousands(cell)) {
    io::append_quoted(text, fmt::format("{} (thousands, or a fraction?)", cell));
  } else if (const auto plain = commas ? plain_decimal(cell, ',') : std::nullopt) {
    io::append_quoted(text, *plain);
  } else {
    io::append_quoted(text, cell);
  }
}

Array as_messages(const io::Batch& batch, const std::vector<Field>& fields) {
  struct Column {
    Array values;
    bool is_text;
    bool commas;
    std::string key;
  };
  std::vector<Column> columns;
  for (int i = 0; i < batch.rows->num_columns(); ++i) {
    const Array& values = batch.rows->column(i);
    const auto known = std::ranges::find_if(fields, [&](const Field& field) {
      return equal_ignoring_case(field.name, batch.rows->column_name(i)) &&
             batch.find(field.name) == values;
    });
    const bool is_number = known != fields.end() && known->type.item >= Item::kInt32 &&
                           known->type.item <= Item::kFloat;
    columns.push_back({values, batch.origin->cells == Cells::kText && is_text(*values->type()),
                       batch.origin->decimal_commas && is_number});
    io::append_quoted(columns.back().key,
                      known != fields.end() ? known->name : batch.rows->column_name(i));
  }
  arrow::BinaryBuilder messages;
  std::string text;
  for (int64_t row = 0; row < batch.size(); ++row) {
    text = "{";
    for (const Column& column : columns) {
      events::append_member(text, column.key, "");
      column.is_text ? append_text_cell(text, *column.values, row, column.commas)
                     : io::append_json_value(text, *column.values, row, io::JsonUse::kMessage);
    }
    check(messages.Append(text += '}'), batch.origin->name);
  }
  return unwrap(messages.Finish(), batch.origin->name);
}

}  // namespace

Validator::Validator(Rules rules) : rules_(std::move(rules)), schema_(schema_of(rules_.fields)) {
  expr::call("is_null", {arrow::Datum(0)});  // Sets Arrow's kernels up.
  for (size_t i = 0; i < rules_.fields.size(); ++i) {
    places_.insert_or_assign(rules_.fields[i].name, i);
    places_.emplace(lower(rules_.fields[i].name), i);
  }
}

io::ReadOptions Validator::read_options() const {
  const auto time = std::ranges::find(rules_.fields, kTime, &Field::type);
  return {.expected = schema_->field_names(),
          .never_empty = time != rules_.fields.end() ? time->name : "",
          .verbatim = schema_->field_names(),
          .open_structs = false,
          .keep_json_lines = true};
}

Checked Validator::check(const io::Batch& batch) const {
  const Cells cells = batch.origin->cells;
  if (cells == Cells::kJsonLines) return check_column(*batch.rows->column(0), false);
  for (const Field& field : rules_.fields) {
    if (field.required) batch.column(field.name);
  }
  Checked checked{cells == Cells::kTyped ? convert_whole(batch) : nullptr};
  if (!checked.rows) {
    return check_column(*as_messages(batch, rules_.fields), cells == Cells::kText);
  }
  const std::vector<std::string> known = schema_->field_names();
  for (const std::string& name : batch.names()) {
    if (!contains_ignoring_case(known, name)) checked.unknown[name] = batch.size();
  }
  return checked;
}

std::shared_ptr<arrow::RecordBatch> Validator::convert_whole(const io::Batch& batch) const {
  if (!rules_.set.empty() && batch.find("feature_set")) return nullptr;
  arrow::ArrayVector columns;
  for (const Field& field : rules_.fields) {
    Array values = batch.find(field.name);
    values =
        cast_whole(values ? values : std::make_shared<arrow::NullArray>(batch.size()), field.type);
    if (!values || (field.required && values->null_count() > 0)) return nullptr;
    const auto is_wrong = [&](int64_t time) {
      return time > rules_.latest || time < 1000 * kEarliestTime;
    };
    if (field.type == kTime && any_value<int64_t>(*values, is_wrong)) return nullptr;
    columns.push_back(std::move(values));
  }
  return arrow::RecordBatch::Make(schema_, batch.size(), std::move(columns));
}

std::shared_ptr<arrow::RecordBatch> Validator::all(const io::Batch& batch) const {
  const Checked checked = check(batch);
  if (!checked.rejected.empty()) {
    throw RowError(checked.rejected[0].row, checked.rejected[0].problem);
  }
  return checked.rows;
}

Checked Validator::check_column(const arrow::Array& messages, bool from_text) const {
  std::vector<std::string_view> views(messages.length());
  for (int64_t row = 0; row < messages.length(); ++row) {
    views[row] = static_cast<const arrow::BinaryArray&>(messages).GetView(row);
  }
  return check_messages(views, from_text);
}

Checked Validator::check_messages(std::span<const std::string_view> messages,
                                  bool from_text) const {
  RowBuilder rows(rules_.fields);
  Checked checked;
  std::vector<Cell> cells(rules_.fields.size());
  for (int64_t row = 0; row < std::ssize(messages); ++row) {
    try {
      if (!read(messages[row], from_text, cells, checked.unknown)) {
        checked.rejected.push_back({row});
        continue;
      }
    } catch (const Error& error) {
      checked.rejected.push_back({row, std::string(messages[row]), error.what()});
      continue;
    }
    rows.add(cells);
  }
  checked.rows = rows.finish();
  return checked;
}

bool Validator::read(std::string_view message, bool from_text, std::vector<Cell>& cells,
                     std::map<std::string, int64_t>& unknown) const {
  if (message.size() > kMaxMessageBytes) fail("it is over {}", format_size(kMaxMessageBytes));
  for (Cell& cell : cells) cell.kind = Cell::Kind::kAbsent;
  Cell named;
  std::vector<std::string> strangers;
  size_t next = 0;
  const auto each = [&](std::string_view name, Cell& value) {
    // Messages mostly have the fields in their order.
    if (next == cells.size() || rules_.fields[next].name != name) {
      auto place = places_.find(name);
      if (place == places_.end()) place = places_.find(lower(name));
      if (place == places_.end()) {
        if (name == "feature_set" && !rules_.set.empty()) {
          named = std::move(value);
        } else if (strangers.size() < kMostUnknown) {
          strangers.push_back(printable(name));
        }
        return;
      }
      next = place->second;
    }
    Cell& cell = cells[next++];
    if (cell.kind != Cell::Kind::kAbsent && cell != value) fail("{} is given two values", name);
    if (value.kind >= Cell::Kind::kList) {
      cell = std::move(value);
      return;
    }
    // No memory is then taken or freed.
    cell.kind = value.kind;
    cell.text.swap(value.text);
    cell.items.clear();
    cell.integer = 0;
    cell.real = 0;
    cell.type = {};
  };
  (may_be_feature_row(message) ? read_feature_row : read_message)(message, std::cref(each));
  if (!is_own(named)) return false;
  for (const std::string& name : strangers) {
    if (unknown.size() < kMostUnknown || unknown.contains(name)) ++unknown[name];
  }
  for (size_t i = 0; i < cells.size(); ++i) {
    const Field& field = rules_.fields[i];
    if (!convert(cells[i], field.type, from_text)) {
      fail("{} must be {}, and is {}", field.name,
           field.type == kTime ? "an ISO 8601 time" : field.type.name(), cells[i].shown());
    }
    if (cells[i].is_null()) {
      if (field.required) fail("{} is missing", field.name);
    } else if (field.type == kTime && cells[i].integer > rules_.latest) {
      fail("{} is too far in the future: {}", field.name, cells[i].shown());
    }
  }
  return true;
}

// "project/name:version", of which only the name is needed.
bool Validator::is_own(const Cell& named) const {
  if (named.is_null()) return true;
  std::string name = named.text.substr(0, named.text.find(':'));
  if (name.find('/') == std::string::npos) name.insert(0, rules_.project + "/");
  if (name == rules_.project + "/" + rules_.set) return true;
  if (std::ranges::count(rules_.neighbours, name) == 0) {
    fail("it is for the feature set {}", named.shown());
  }
  return false;
}

}  // namespace tidemill::features
