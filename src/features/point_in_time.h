#pragma once

#include <cstdint>

#include "expr/arrays.h"
#include "features/shelf.h"

namespace tidemill::features {

// For each question, a row of the history, or kNoRow.
struct Answers {
  // The one that counts if late rows and corrections do.
  expr::Values<uint32_t> latest;
  // The one that counts among those that had been created by then.
  expr::Values<uint32_t> known;
};

// `questions` has the keys and then a time. `history` has the keys, its two times and its arrival
// number. Either may have more columns after those. The row that counts has the greatest event
// time, then the greatest created time, arrival number and place. `max_age` is in microseconds.
Answers answer(const arrow::Table& questions, const arrow::Table& history, int keys,
               uint64_t max_age);

}  // namespace tidemill::features
