#pragma once

#include <functional>
#include <span>

#include "expr/types.h"

namespace tidemill::expr {

// The values at these rows, on every core. kNoRow gives null.
Array take_rows(const Array& values, std::span<const uint32_t> rows);
// `rows` is of uint32, and a null gives null.
Array take_rows(const Array& values, const Array& rows);
Column take_rows(const Column& values, const Array& rows);

// Takes rows of one column many times. Thread-safe.
using Taker = std::function<Array(std::span<const uint32_t> rows)>;
Taker taker_of(const Column& values);

// As one array, copied on every core.
Array combined(const Column& values);

}  // namespace tidemill::expr
