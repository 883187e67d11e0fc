#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <string_view>

#include "base/time_pattern.h"

// Types for columns of text, which come as string views.
namespace tidemill::io {

struct CellType {
  // Text, bool, a signed integer, a float, a decimal, a date or a time in microseconds.
  std::shared_ptr<arrow::DataType> type;
  TimePattern pattern;

  // Throws RowError for a cell that is no such value. With `commas`, one may be the decimal mark.
  std::shared_ptr<arrow::Array> convert(const arrow::Array& texts, bool commas) const;
};

// Finds the narrowest type that loses nothing of the cells that it has seen, so 007 stays text.
class TypeGuess {
 public:
  // For JSON's strings, which are text unless they are all times in ISO 8601.
  static TypeGuess of_strings();

  void see(const arrow::Array& texts, bool commas);
  void merge(const TypeGuess& other);
  bool is_empty() const { return found_ == 0; }
  bool is_text() const { return fits_ == 0; }
  // Throws Error if the cells can be read in two ways.
  CellType result() const;

 private:
  void see(std::string_view cell, bool commas);
  void see_number(std::string_view cell, bool commas);

  // A bit for each reading that fits them all.
  uint32_t fits_ = UINT32_MAX;
  // A bit for each thing that some cell has.
  uint32_t found_ = 0;
  bool skips_blanks_ = true;
};

}  // namespace tidemill::io
