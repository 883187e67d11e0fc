#include "sparse/column_kind.h"

#include <algorithm>
#include <cmath>

#include "base/times.h"
#include "sparse/cells.h"

namespace tidemill::sparse {
namespace {

// Ids can fall in the range of Unix times, so for numbers the name has to agree.
bool is_named_like_a_time(const std::string& name) {
  const std::string folded = lower(name);
  for (const char* word : {"time", "date", "epoch", "created", "updated"}) {
    if (folded.find(word) != std::string::npos) return !folded.ends_with("id");
  }
  return folded == "ts" || folded == "t" || folded.starts_with("ts_") || folded.ends_with("_ts") ||
         folded.ends_with("_at");
}

// A hexadecimal id such as 12e45678 or 1e100000 also reads as a number.
bool is_spelled_as_fraction(std::string_view text) {
  return text.find_first_of(".-", 1) != std::string_view::npos || text.starts_with('.');
}

}  // namespace

ColumnSurvey::ColumnSurvey(const std::string& name)
    : named_like_a_time_(is_named_like_a_time(name)) {}

void ColumnSurvey::add(const Cells& cells) {
  constexpr int kDatesToCheck = 200;
  constexpr int64_t kSurelyText = 4000;
  typed_as_time_ |= cells.from_times();
  if (typed_as_time_ || (others_ > kSurelyText && others_ > numbers_ && !all_times_)) return;
  cells.for_each_text([&](uint32_t, std::string_view text) {
    const std::optional<double> number = to_number(text);
    if (number && std::isnan(*number)) return;
    if (number) {
      ++numbers_;
      any_fraction_ |= *number != std::trunc(*number) && is_spelled_as_fraction(text);
      // Zero often stands for "never".
      all_times_ &= named_like_a_time_ && (looks_like_unix_time(*number) || *number == 0);
      times_seen_ += *number != 0 ? 1 : 0;
    } else if (plain_decimal(text, ',')) {
      // 1,234 could be either of two numbers, so keying will stop and ask.
      ++numbers_;
      any_fraction_ = true;
      all_times_ = false;
    } else {
      ++others_;
      all_times_ = all_times_ && (times_seen_++ >= kDatesToCheck || looks_like_date(text));
    }
  });
}

ColumnKind ColumnSurvey::kind() const {
  if (typed_as_time_ || (all_times_ && times_seen_ > 0)) return ColumnKind::kTimes;
  // A few cells such as #DIV/0! must be reported, and not turn amounts into ids.
  return any_fraction_ && numbers_ >= 9 * others_ ? ColumnKind::kFractions : ColumnKind::kIds;
}

}  // namespace tidemill::sparse
