#include "io/json_rows.h"

#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace tidemill::io {

JsonRows::JsonRows(Placer place, size_t columns)
    : place_(std::move(place)), most_fields_(columns + kMaxJsonFields), columns_(columns) {}

void JsonRows::add(std::string_view text) {
  if (!trim(text).starts_with('{')) refuse("it is not a JSON object");
  rapidjson::MemoryStream stream(text.data(), text.size());
  if (const rapidjson::ParseResult result = reader_.Parse<kJsonFlags>(stream, *this); !result) {
    refuse(fmt::format("it is not one complete JSON object; at byte {}: {}", result.Offset() + 1,
                       rapidjson::GetParseError_En(result.Code())));
  }
  if (!trim(text.substr(stream.Tell())).empty()) {
    throw RowError(count_ - 1, "more follows the JSON object; put one object on each line");
  }
}

std::vector<std::string> JsonRows::passed_over(int64_t first) const {
  std::vector<std::string> names;
  for (size_t f = 0; last_passed_over_ >= first && f < fields_.size(); ++f) {
    if (fields_[f].last_row >= first) names.push_back(fields_[f].name);
  }
  return names;
}

void JsonRows::fill_from(const JsonRows& other, size_t column) {
  columns_[column].fill = columns_[column].view_of(other.columns_[column].cells()[0]);
}

TextCells JsonRows::cells(size_t number) {
  Column& column = columns_[number];
  if (std::exchange(column.has_gaps, false)) {
    std::ranges::replace(column.views, kAbsent, column.fill);
  }
  column.views.resize(count_, column.fill);
  return column.cells();
}

void JsonRows::clear() {
  constexpr size_t kSpareFields = 256;
  for (Column& column : columns_) {
    column.views.clear();
    column.long_texts.clear();
    column.last_row = -1;
    column.fill = {};
    column.has_gaps = false;
  }
  if (fields_.size() > columns_.size() + kSpareFields) {
    fields_.assign(1, {});
    numbers_.clear();
  }
  for (Field& field : fields_) field.last_row = -1;
  outer_names_.clear();
  arrays_open_ = 0;
  count_ = 0;
  last_passed_over_ = -1;
}

bool JsonRows::StartObject() {
  if (!in_row()) {
    name_.clear();
    field_ = kNone;
    last_ = 0;
  }
  open();
  return true;
}

bool JsonRows::EndObject(size_t /*size*/) {
  close();
  if (!in_row()) ++count_;
  return true;
}

bool JsonRows::StartArray() {
  ++arrays_open_;
  add_text("");
  open();
  return true;
}

bool JsonRows::EndArray(size_t /*size*/) {
  --arrays_open_;
  close();
  return true;
}

bool JsonRows::RawNumber(const char* text, size_t size, bool /*copy*/) {
  const std::string_view token(text, size);
  if (all_digits(token.substr(token.starts_with('-') ? 1 : 0))) return add_text(token);
  const std::optional<double> number = parse_number(token);
  if (!number) {
    refuse(fmt::format("field {} has the unusable number {}", quote(field_name()), quote(token)));
  }
  return add_text(number_text(*number));
}

bool JsonRows::add_out_of_turn(Column& column, std::string_view text) {
  if (column.last_row != count_) {
    column.last_row = count_;
    column.has_gaps = true;
    column.views.resize(count_, kAbsent);
    column.views.push_back(column.view_of(text));
  } else if (arrays_open_ == 0) {
    refuse(fmt::format("field {} appears twice", quote(field_name())));
  } else if (!text.empty()) {
    column.append_value(text);
  }
  return true;
}

void JsonRows::other_key(std::string_view name) {
  constexpr size_t kLongestName = 1024;
  if (outer_names_.size() == 1) {
    // Rows often leave out a field that has no value.
    uint32_t guess = fields_[last_].next;
    for (int skipped = 0; skipped < 3 && guess != kNone; ++skipped) {
      guess = fields_[guess].next;
      if (guess == kNone || !fields_[guess].is(name)) continue;
      last_ = field_ = guess;
      return;
    }
  }
  name_.resize(outer_names_.back());
  if (outer_names_.size() > 1) name_ += '.';
  name_ += name;
  field_ = kNone;
  if (name_.size() > kLongestName) refuse(fmt::format("the name {} is too long", quote(name_)));
}

void JsonRows::find_field() {
  const uint32_t guess = fields_[last_].next;
  if (guess != kNone && fields_[guess].name == name_) {
    field_ = guess;
  } else if (const auto known = numbers_.find(name_); known != numbers_.end()) {
    field_ = known->second;
  } else {
    if (fields_.size() > most_fields_) {
      refuse(fmt::format("the rows have more than the limit of {} fields", most_fields_));
    }
    const std::optional<size_t> column = place_(name_);
    if (column) columns_.resize(std::max(columns_.size(), *column + 1));
    field_ = numbers_[name_] = fields_.size();
    fields_.push_back({name_, static_cast<uint32_t>(column.value_or(kNone))});
  }
  if (field_ != last_) fields_[last_].next = field_;
  last_ = field_;
}

void JsonRows::open() {
  if (outer_names_.size() == kMaxJsonDepth) {
    refuse(fmt::format("it nests deeper than {} levels", kMaxJsonDepth));
  }
  if (field_ != kNone) name_ = fields_[field_].name;
  outer_names_.push_back(name_.size());
}

void JsonRows::close() {
  name_.resize(outer_names_.back());
  outer_names_.pop_back();
  field_ = kNone;
}

void JsonRows::refuse(const std::string& reason) const { throw RowError(count_, reason); }

ShortText JsonRows::Column::long_view_of(std::string_view text) {
  const size_t offset = long_texts.size();
  long_texts += text;
  return ShortText::refer(text.data(), text.size(), 0, offset);
}

void JsonRows::Column::append_value(std::string_view text) {
  ShortText& view = views.back();
  const std::string_view had = cells()[views.size() - 1];
  if (had.size() <= ShortText::kMaxSize) {
    view = view_of(had.empty() ? text : std::string(had).append(1, '\001').append(text));
    return;
  }
  // The last long text is this cell's.
  long_texts.append(1, '\001').append(text);
  view.head += 1 + text.size();
}

}  // namespace tidemill::io
