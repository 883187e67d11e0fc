#pragma once

#include <optional>
#include <span>

#include "expr/groups.h"

// Joins give row numbers, as uint32, and the caller takes the columns that it wants. Each Key has
// the left table's column, then the right one's. Null matches nothing.
namespace tidemill::expr {

enum class JoinKind : uint8_t { kInner, kLeft, kRight, kFull, kSemi, kAnti };

// "inner", "left", ...
JoinKind join_kind_named(std::string_view name);

struct JoinedRows {
  // Null where that side has no row. The first is itself null if it would be every row once.
  Array left;
  Array right;
};

// In the order of the left rows, then of their matches. Right rows without a match come last.
JoinedRows join(std::span<const Key> keys, JoinKind kind);

struct AsOf {
  // The right row must be earlier, and not merely no later.
  bool strict = false;
  // How much earlier it may be: microseconds, or for integers their own unit.
  std::optional<int64_t> tolerance;
  bool tolerance_is_duration = false;
};

// For each left row, the latest right row with its keys that is no later. Of several, the last.
Array asof_join(std::span<const Key> keys, const Key& times, const AsOf& options);

// `amount` is as AsOf::tolerance. Rounds down, or up.
int64_t in_unit_of(const Type& type, int64_t amount, bool round_up = false);

}  // namespace tidemill::expr
