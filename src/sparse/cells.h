#pragma once

#include <arrow/array/data.h>
#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/text_cells.h"

namespace tidemill::sparse {

constexpr char kValueSeparator = '\001';

// A cell of text as it is stored.
struct RawText {
  const char* data;
  uint32_t size;
  // Whether ShortText::load() may read here.
  bool padded;

  std::string_view view() const { return {data, size}; }
};

// The one spelling of a value: no outer spaces, 5 for 5.0, true for TRUE, and empty for `none`.
// Valid until the thread's next call.
std::string_view canonical(std::string_view value);

// A cell as a number. NaN if it has no value: empty, none, NA, NaN, null. Nothing if it is not one.
std::optional<double> to_number(std::string_view text);

// The same, with 1 for true or yes and 0 for false or no.
std::optional<double> to_number_or_flag(std::string_view text);

// The values of an Arrow column of any type, with lists and dictionaries opened.
class Cells {
 public:
  // `name` is for errors.
  Cells(std::shared_ptr<arrow::Array> column, std::string_view name);
  explicit Cells(TextCells texts) : texts_(texts), row_count_(texts.size()) {}

  size_t row_count() const { return row_count_; }
  // How many values there are, nulls included.
  size_t size() const { return direct_ ? row_count_ : rows_.size(); }
  bool from_lists() const { return from_lists_; }
  bool from_times() const { return from_times_; }

  // The row of each value, or null if value i is in row i.
  const uint32_t* rows() const { return direct_ ? nullptr : rows_.data(); }
  // The values in place, if they are string views without nulls. Long ones are not their text.
  const ShortText* views() const;

  // Where a null's slot can be read like any other, stops telling nulls from values and returns
  // true. The caller then clears them with clear_nulls(), which saves a branch for each.
  bool ignore_nulls();
  void clear_nulls(std::span<const ShortText> texts, ShortText* out) const;

  // Calls `visit(row, value)` in row order, with a RawText, int64_t, uint64_t, float or double. A
  // null is empty text. Null lists and null dictionary codes have no value to visit.
  template <class Visit>
  void for_each(Visit&& visit) const;

  // Calls `visit(row, text)` with the canonical text of each value that is not empty.
  template <class Visit>
  void for_each_text(Visit&& visit) const;

 private:
  template <class Lists>
  std::shared_ptr<arrow::Array> open_lists(const arrow::Array& array);
  std::shared_ptr<arrow::Array> open_dictionary(const arrow::Array& array);
  std::shared_ptr<arrow::Array> convert(std::shared_ptr<arrow::Array> array, std::string_view name);
  void make_indirect(int64_t length);

  template <class Get, class Visit>
  void each(Get get, Visit& visit) const;
  template <class Stored, class Visited, class Visit>
  void each_number(Visit& visit) const;
  template <class Offset, class Visit>
  void each_string(Visit& visit) const;
  template <class Visit>
  void each_view(Visit& visit) const;
  arrow::Type::type type() const;

  // The values are these, unless there are `values_`.
  TextCells texts_;
  size_t row_count_;
  std::shared_ptr<arrow::ArrayData> values_;
  // Unless direct, value i is values_[picks_[i]] and belongs to rows_[i].
  bool direct_ = true;
  std::vector<uint32_t> rows_;
  std::vector<int64_t> picks_;
  bool from_lists_ = false;
  bool from_times_ = false;
};

}  // namespace tidemill::sparse

#include "sparse/cells_visit.h"
