#include <arrow/builder.h>

#include "base/arrow_status.h"
#include "base/text.h"
#include "io/schema_file.h"
#include "support/fuzzing.h"

// Cells, one on each line, and after a NUL a schema file.
void tidemill::fuzz(const std::string& input) {
  const std::vector<std::string_view> halves = split(input, '\0');
  require(!halves.empty());
  if (!is_utf8(halves.front())) return;
  arrow::StringViewBuilder builder;
  for (const std::string_view cell : split(halves.front(), '\n')) check(builder.Append(cell), "");
  const auto cells = unwrap(builder.Finish(), "cells");
  const bool commas = input.size() % 2 == 0;

  io::TypeGuess guess;
  guess.see(*cells, commas);
  io::CellType guessed;
  may_refuse([&] { guessed = guess.result(); });
  try {
    if (guessed.type) require(guessed.convert(*cells, commas)->ValidateFull().ok());
  } catch (const Error&) {
    std::abort();
  }
  for (const io::CellType& type : io::parse_schema_file(halves.back(), "input").types) {
    may_refuse([&] { require(type.convert(*cells, commas)->ValidateFull().ok()); });
  }
}
