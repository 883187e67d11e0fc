#pragma once

#include <rapidjson/reader.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/text_cells.h"

namespace tidemill::io {

constexpr int kMaxJsonDepth = 16;
constexpr size_t kMaxJsonFields = 4096;

// Python writes a missing float as NaN.
constexpr unsigned kJsonFlags = rapidjson::kParseNumbersAsStringsFlag |
                                rapidjson::kParseNanAndInfFlag | rapidjson::kParseStopWhenDoneFlag;

// Turns JSON objects into rows of text columns. RapidJSON calls the methods with capitals, in the
// order of the text, and they throw RowError. After that, only clear() may be called. Not
// thread-safe.
//
// Integers keep their digits, however many. An array's values are joined by \001. The fields of a
// nested object are named "outer.inner". Null and absent fields are empty.
class JsonRows : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, JsonRows> {
 public:
  // Is asked once for each field: the number of its column, or nothing to pass it over. Columns are
  // numbered from 0, and several fields may have one.
  using Placer = std::function<std::optional<size_t>(std::string_view field)>;

  explicit JsonRows(Placer place, size_t columns = 0);

  // Adds the one object that `text` must be.
  void add(std::string_view text);

  int64_t size() const { return count_; }
  bool in_row() const { return !outer_names_.empty(); }
  // Whether a row from `first` on has the column, if only as null.
  bool has(size_t column, int64_t first = 0) const { return columns_[column].last_row >= first; }
  // Whether each row has it. Only before cells().
  bool all_have(size_t column) const {
    return !columns_[column].has_gaps && columns_[column].last_row + 1 == count_;
  }
  // The fields that rows from `first` on have, and that were passed over.
  std::vector<std::string> passed_over(int64_t first) const;

  // Rows that lack the column get its value in the one row of `other`.
  void fill_from(const JsonRows& other, size_t column);
  // Once all rows have been added. Valid until clear().
  TextCells cells(size_t column);
  // Forgets the rows, and keeps what speeds up more like them.
  void clear();

  // NOLINTBEGIN(readability-identifier-naming)
  bool StartObject();
  bool EndObject(size_t size);
  bool StartArray();
  bool EndArray(size_t size);
  bool Key(const char* text, size_t size, bool /*copy*/) {
    const std::string_view name(text, size);
    // Rows nearly always list their fields in one order.
    if (const uint32_t guess = fields_[last_].next;
        outer_names_.size() == 1 && guess != kNone && fields_[guess].is(name)) {
      last_ = field_ = guess;
    } else {
      other_key(name);
    }
    return true;
  }
  bool Null() { return add_text(""); }
  bool Bool(bool value) { return add_text(value ? "true" : "false"); }
  bool String(const char* text, size_t size, bool /*copy*/) { return add_text({text, size}); }
  bool RawNumber(const char* text, size_t size, bool copy);
  // NOLINTEND(readability-identifier-naming)

 private:
  static constexpr uint32_t kNone = UINT32_MAX;
  // Empty, but with padding that no text has.
  static constexpr ShortText kAbsent = {0, 1};

  struct Field {
    std::string name;
    uint32_t column = kNone;
    // The one that followed it last time.
    uint32_t next = kNone;
    int64_t last_row = -1;
    ShortText short_name = name.size() <= ShortText::kMaxSize ? ShortText::copy(name) : kAbsent;

    bool is(std::string_view other) const {
      return other.size() <= ShortText::kMaxSize ? ShortText::copy(other) == short_name
                                                 : other == name;
    }
  };

  struct Column {
    // As long as the last row that had it.
    std::vector<ShortText> views;
    std::string long_texts;
    int64_t last_row = -1;
    // For the rows that lack it.
    ShortText fill;
    bool has_gaps = false;

    ShortText view_of(std::string_view text) {
      return text.size() <= ShortText::kMaxSize ? ShortText::copy(text) : long_view_of(text);
    }
    ShortText long_view_of(std::string_view text);
    TextCells cells() const { return {views, long_texts}; }
    void append_value(std::string_view text);
  };

  struct TextHash : std::hash<std::string_view> {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)
  };

  bool add_text(std::string_view text) {
    if (field_ == kNone) find_field();
    Field& field = fields_[field_];
    if (field.column == kNone) {
      field.last_row = last_passed_over_ = count_;
      return true;
    }
    Column& column = columns_[field.column];
    if (column.last_row + 1 != count_) [[unlikely]] {
      return add_out_of_turn(column, text);
    }
    column.last_row = count_;
    column.views.push_back(column.view_of(text));
    return true;
  }
  bool add_out_of_turn(Column& column, std::string_view text);
  void other_key(std::string_view name);
  void find_field();
  std::string_view field_name() const { return field_ == kNone ? name_ : fields_[field_].name; }
  void open();
  void close();
  [[noreturn]] void refuse(const std::string& reason) const;

  Placer place_;
  size_t most_fields_;
  // The first stands for the start of a row.
  std::vector<Field> fields_ = std::vector<Field>(1);
  std::unordered_map<std::string, uint32_t, TextHash, std::equal_to<>> numbers_;
  std::vector<Column> columns_;
  rapidjson::Reader reader_;
  // The field being read. Until that is known, `name_` has its name.
  uint32_t field_ = kNone;
  uint32_t last_ = 0;
  std::string name_;
  // How much of the name each open object or array had.
  std::vector<size_t> outer_names_;
  int arrays_open_ = 0;
  int64_t count_ = 0;
  int64_t last_passed_over_ = -1;
};

}  // namespace tidemill::io
