#pragma once

#include "features/shelf.h"
#include "features/window.h"

namespace tidemill::features {

struct Matches {
  int64_t matched = 0;
  // Questions whose answer lacks a row because that was created too late.
  int64_t hidden = 0;
};

// The value of each window for each question. The tables are as answer() takes them, and after its
// own columns `history` has those of Windows::evaluate().
Rows answer_windows(const Windows& windows, const arrow::Table& questions,
                    const arrow::Table& history, int keys, bool as_known, Matches& matches);

}  // namespace tidemill::features
