#pragma once

#include <cstdint>
#include <string>

namespace tidemill::sparse {

class Cells;

enum class ColumnKind : uint8_t { kIds, kFractions, kTimes };

// Tells what a column holds from a sample of its values, the same in every file format.
class ColumnSurvey {
 public:
  explicit ColumnSurvey(const std::string& name);

  void add(const Cells& cells);
  ColumnKind kind() const;

 private:
  bool named_like_a_time_;
  bool typed_as_time_ = false;
  bool any_fraction_ = false;
  int64_t numbers_ = 0;
  int64_t others_ = 0;
  bool all_times_ = true;
  int times_seen_ = 0;
};

}  // namespace tidemill::sparse
