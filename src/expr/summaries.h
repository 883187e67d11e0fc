#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "base/error.h"
#include "expr/arrays.h"
#include "expr/functions.h"

// What is remembered of some values. Each summary is written once, and serves as an aggregate, as a
// running value and over a window. `merge` adds the values that came after.
namespace tidemill::expr {

template <class T>
struct Count {
  int64_t count = 0;

  void add(T /*value*/) { ++count; }
  void merge(const Count& later) { count += later.count; }
  bool has_result() const { return true; }
  int64_t result() const { return count; }
};

template <class T>
struct Sum {
  // Wide, so that only the result can overflow.
  std::conditional_t<std::is_integral_v<T>, __int128_t, T> sum = 0;

  void add(T value) { sum += value; }
  void merge(const Sum& later) { sum += later.sum; }
  bool has_result() const { return true; }
  T result() const {
    if (std::is_integral_v<T> && sum != static_cast<T>(sum)) {
      fail("a sum overflows 64 bits; use floats");
    }
    return static_cast<T>(sum);
  }
};

template <class T>
struct Mean {
  double sum = 0;
  int64_t count = 0;

  void add(T value) { merge({static_cast<double>(value), 1}); }
  void merge(const Mean& later) { *this = {sum + later.sum, count + later.count}; }
  bool has_result() const { return count > 0; }
  double result() const { return sum / static_cast<double>(count); }
};

template <class T, bool kLeast>
struct Extreme {
  using Limits = std::numeric_limits<T>;
  static constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  static constexpr T kLowest = Limits::has_infinity ? -kHighest : Limits::min();

  T best = kLeast ? kHighest : kLowest;
  bool any = false;

  void add(T value) { merge({value, true}); }
  void merge(const Extreme& later) {
    best = kLeast ? std::min(best, later.best) : std::max(best, later.best);
    any |= later.any;
  }
  bool has_result() const { return any; }
  T result() const { return best; }
};

template <class T>
using Min = Extreme<T, true>;
template <class T>
using Max = Extreme<T, false>;

// Sums of distances from the first value. That keeps the digits, as Welford's method does, without
// a division for each value.
template <class T>
struct Variance {
  double count = 0;
  double origin = 0;
  double sum = 0;
  double squares = 0;

  void add(T value) {
    origin = count == 0 ? static_cast<double>(value) : origin;
    const double distance = static_cast<double>(value) - origin;
    *this = {count + 1, origin, sum + distance, squares + distance * distance};
  }
  void merge(const Variance& later) {
    if (later.count == 0) return;
    origin = count == 0 ? later.origin : origin;
    const double shift = later.origin - origin;
    squares += later.squares + shift * (2 * later.sum + later.count * shift);
    sum += later.sum + later.count * shift;
    count += later.count;
  }
  bool has_result() const { return count > 1; }
  double result() const { return std::max(squares - sum * sum / count, 0.0) / (count - 1); }
};

// The last row that was added.
struct LastRow {
  uint32_t row = UINT32_MAX;

  void merge(const LastRow& later) { row = later.row == UINT32_MAX ? row : later.row; }
};

// The types of their results, for a call whose first argument they summarise.
Type check_count(Expression& call);
Type check_sum(Expression& call);
Type check_mean(Expression& call);
// Not of text.
Type check_extreme(Expression& call);

// Calls `run(Numbers<T>)` for a column of anything but text, and gives its array the call's type.
template <class Run>
Array with_numbers(const Expression& call, const Array& values, Run run) {
  const Array numbers = kind_of(values->type()) == Kind::kFloat ? values : as_integers(values);
  const Array result = numbers->type_id() == arrow::Type::DOUBLE ? run(Numbers<double>(*numbers))
                                                                 : run(Numbers<int64_t>(*numbers));
  return from_integers(result, call.type);
}

template <class Summary>
struct ResultOf : Result<decltype(Summary().result())> {
  using Value = decltype(Summary().result());
  using Result<Value>::Result;

  void put(size_t row, const Summary& summary, bool wanted = true) const {
    const bool present = wanted && summary.has_result();
    this->set(row, present ? summary.result() : 0, present);
  }
  Array finish() const {
    return Result<Value>::finish(arrow::CTypeTraits<Value>::type_singleton());
  }
};

}  // namespace tidemill::expr
