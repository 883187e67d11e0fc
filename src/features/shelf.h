#pragma once

#include <arrow/type_fwd.h>

#include <functional>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include "base/arrow_status.h"
#include "base/spill.h"

namespace tidemill::features {

using Rows = std::shared_ptr<arrow::RecordBatch>;
using Table = std::shared_ptr<arrow::Table>;

// Rows that stay in memory while they fit, and are otherwise dealt into parts on disk, in their
// order. Adding is not thread-safe, and reading is.
class Shelf {
 public:
  // Gives each row's part.
  using Deal = std::function<void(const arrow::RecordBatch& rows, std::span<uint32_t> parts)>;

  // Takes some rows of a part, as a parcel for unpacked().
  using Send = std::function<void(size_t part, std::string_view parcel)>;

  // With `send`, the parts go there in place of the disk, and cannot be read.
  Shelf(size_t parts, int64_t most_bytes, Deal deal, Send send = {})
      : most_bytes_(most_bytes),
        deal_(std::move(deal)),
        send_(std::move(send)),
        spill_(parts, 0),
        bytes_(parts) {}

  void add(const Rows& rows);
  // Moves what is in memory to disk. After any has gone there, this must come before reading.
  void spill();
  bool has_spilled() const { return spilled_; }

  int64_t limit() const { return most_bytes_; }
  // What a part on disk takes once it is read.
  int64_t bytes(size_t part) const { return bytes_[part]; }

  // While nothing has spilled. Null if there are no rows.
  Table held() const;
  const std::vector<Rows>& held_batches() const { return held_; }
  // Calls `each` with tables that about fit the limit.
  void read(size_t part, const std::function<void(const Table&)>& each) const;

 private:
  int64_t most_bytes_;
  Deal deal_;
  Send send_;
  std::vector<Rows> held_;
  int64_t held_bytes_ = 0;
  bool spilled_ = false;
  Spill spill_;
  std::vector<int64_t> bytes_;
};

Rows unpacked(std::string_view parcel);

// With room for what a join keeps for each row.
int64_t working_bytes(const arrow::RecordBatch& rows);

Rows with_column(const Rows& rows, const std::string& name,
                 const std::shared_ptr<arrow::Array>& values);

// The columns from `first` up to `end`.
template <class Columns>
auto columns_of(const Columns& rows, int first, int end) {
  std::vector<int> chosen(end - first);
  std::iota(chosen.begin(), chosen.end(), first);
  return unwrap(rows.SelectColumns(chosen), "columns");
}

// Views would take all of their text along into each part.
Rows without_views(Rows rows, bool empty_is_null);

Table table_of(const std::vector<Rows>& batches);
Rows one_batch(const Table& table);
// kNoRow gives nulls.
Rows take(const arrow::RecordBatch& rows, std::span<const uint32_t> places);

}  // namespace tidemill::features
