#pragma once

#include "features/history.h"
#include "features/window_join.h"

namespace tidemill::features {

constexpr size_t kKeyParts = 256;

// For rows whose first columns are keys, of their fields' types.
// Different numbers of parts give unrelated deals.
Shelf::Deal by_key(int keys, uint32_t part_count = kKeyParts);

// Joins one feature set's history to questions, within the memory of their shelves. Both have the
// columns that answer() takes. After those, history has features, and questions their numbers.
class Join {
 public:
  // `found` gets the features of each question, and then its number.
  Join(const FeatureSet& set, const History& history, bool as_known, Shelf& found);

  void run(Shelf& questions, Shelf& history, Progress& progress);

  Matches matches;

 private:
  void run_part(const Shelf& questions, const Shelf& history, size_t part);
  void run_windows(const Shelf& questions, const Shelf& history, size_t part);
  void run_by_time(const Shelf& questions, const Shelf& history, size_t part);
  void answer_all(const Table& questions, Table candidates, const Shelf& history, size_t part);
  // The rows that may still answer a question at `time` or later.
  Table outliving(const Table& history, int64_t time) const;

  const Windows& windows_;
  int keys_;
  uint64_t max_age_;
  bool as_known_;
  Table nothing_;
  Shelf& found_;
};

}  // namespace tidemill::features
