#pragma once

#include <string>
#include <vector>

#include "features/cell.h"
#include "features/feature_set.h"
#include "features/shelf.h"
#include "features/sweep.h"

namespace tidemill::features {

struct Entry {
  enum class State : uint8_t {
    kStored,
    // It came by a push, and the same row will come from the Delta table.
    kProvisional,
    // It is in the totals, and stays only because a window of all time gives its value.
    kFolded,
  };

  Stamp stamp;
  State state = State::kStored;
  // Its features, or its windows' inputs.
  std::string_view values;

  void put(std::string& bytes) const;
  static Entry read(events::RecordReader& reader);
};

// Calls `each` with the key and the entry of each row that History gave, if it has a key and a
// time.
void for_each_entry(const FeatureSet& set, const arrow::RecordBatch& rows,
                    const std::function<void(std::string_view key, Entry)>& each);

struct Found {
  enum class Status : uint8_t { kPresent, kNullValue, kNotFound, kOutsideMaxAge };

  Cell value;
  Status status = Status::kNotFound;
  // In microseconds.
  int64_t time = 0;
};

// What the online store keeps of one entity: the rows that may still count, and for windows of all
// time the totals of the others. It owns no bytes. Not thread-safe.
class Record {
 public:
  explicit Record(const FeatureSet& set) : set_(set) {}

  // `value` may be empty.
  void load(std::string_view value);
  void add(const Entry& entry) { entries_.push_back(entry); }
  // Without what can no longer count.
  std::string bytes(int64_t now);

  // It answers rightly from this time on.
  int64_t horizon() const { return horizon_; }
  // `features` are places among those that the set offers. `into` gives the result of each.
  // Returns the time until which their values stay as they are.
  int64_t find(int64_t time, std::span<const size_t> features, std::span<Found* const> into);

 private:
  void keep_newest();
  void fold();
  void measure();
  void sweep(size_t window, int64_t time, std::span<const Measure> measures);
  void find_row(int64_t time, std::span<const size_t> features, std::span<Found* const> into);
  void find_window(int64_t time, size_t place, Found& found);
  void read_input(const Entry& entry, size_t input, Cell& into) const;

  const FeatureSet& set_;
  int64_t horizon_ = INT64_MIN;
  // Sorted, but for those that have been added.
  std::vector<Entry> entries_;
  // By window. Empty if nothing has been folded.
  std::vector<Total> totals_;

  std::vector<Stamp> stamps_;
  // By input.
  std::vector<std::vector<Measure>> measures_;
  std::vector<Measure> unfolded_;
  std::vector<Cell*> targets_;
  Cell unwanted_;
  Sweep sweep_;
};

}  // namespace tidemill::features
