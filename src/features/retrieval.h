#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "features/plan.h"
#include "features/shelf.h"
#include "io/source.h"

namespace tidemill::features {

struct RetrievalOptions {
  // The entity rows' column of times.
  std::string time = kEventTime;
  bool as_known = true;
  // In bytes. 0 for half of what there is.
  uint64_t max_memory = 0;

  int64_t shelf_bytes() const;
};

// Fails if as_known has hidden every match of a set.
void require_a_match(const std::string& set, int64_t matched, int64_t hidden);

// Entity rows, and the features that they had at their times. What does not fit the memory limit
// goes to temporary files, by key for each join and then by row. Once joined, it is thread-safe.
class Retrieval {
 public:
  // `if_empty` gives the columns if there are no rows. It may be null.
  Retrieval(const io::Dataset& entities, const std::shared_ptr<arrow::Schema>& if_empty, Plan plan,
            RetrievalOptions options, Progress& progress);

  // Of the entity rows, in microseconds.
  std::optional<std::pair<int64_t, int64_t>> time_range() const;
  // For each part of the plan that is not derived. `history` is null if there is none. Returns the
  // counts `matched` and `hidden`.
  Json join(size_t part, const io::Dataset* history, bool is_delta, Progress& progress);

  // For a join that is done elsewhere. These are the questions and the answers of a Join.
  void ask(size_t part, const std::function<void(const Rows&)>& each) const;
  Shelf& new_answers(size_t part);

  const Plan& plan() const { return plan_; }
  const std::shared_ptr<arrow::Schema>& schema() const { return schema_; }
  int64_t rows() const { return rows_; }
  size_t pieces() const { return (rows_ + piece_rows_ - 1) / piece_rows_; }
  // The result's rows, in the order of the input.
  Rows piece(size_t number) const;

 private:
  Rows entity_piece(size_t number) const;
  void add_outputs();
  // What the part needs of a piece of entity rows, in its own types.
  Rows needed(const Plan::Part& part, const Rows& entities) const;
  Shelf::Deal by_piece() const;

  Plan plan_;
  RetrievalOptions options_;
  // For each shelf.
  int64_t budget_;
  int64_t piece_rows_;
  int64_t rows_ = 0;
  int64_t earliest_ = INT64_MAX;
  int64_t latest_ = INT64_MIN;
  std::string source_;
  int entity_columns_ = 0;
  bool keys_are_text_ = false;
  std::shared_ptr<arrow::Schema> schema_;
  // Each row has its number last, and entity rows have their time before that.
  std::unique_ptr<Shelf> entities_;
  // By part.
  std::vector<std::unique_ptr<Shelf>> found_;
};

}  // namespace tidemill::features
