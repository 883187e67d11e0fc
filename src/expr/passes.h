#pragma once

#include <vector>

#include "expr/groups.h"
#include "expr/tasks.h"

// Passes over the rows in their own order, with a State for each group. Each stretch of rows has
// its own states, which are then merged, so no rows are moved and no locks are taken.
namespace tidemill::expr {

template <class State>
Values<State> fresh_states(size_t count) {
  // With room after them, so that two threads' few states do not share a cache line.
  const Values<State> states(count + 64 / sizeof(State));
  std::fill_n(states.data(), count, State());
  return states.part(0, count);
}

// A copy of `step` has its captures in registers.
template <class State, class Step>
// NOLINTNEXTLINE(performance-unnecessary-value-param)
void pass_over(const Groups& groups, size_t first, size_t end, State* states, Step step) {
  constexpr size_t kAhead = 24;
  if (!groups.has_keys()) {
    State state = *states;
    for (size_t row = first; row < end; ++row) step(state, row);
    *states = state;
    return;
  }
  const uint32_t* const ids = groups.ids.data();
  size_t row = first;
  for (; groups.count() * sizeof(State) > (256 << 10) && row + kAhead < end; ++row) {
    __builtin_prefetch(states + ids[row + kAhead], 1);
    step(states[ids[row]], row);
  }
  for (; row < end; ++row) step(states[ids[row]], row);
}

// Adds four quarters of the rows side by side, since each addition waits for the one before it.
template <class State, class Add>
State total_of(size_t first, size_t end, Add add) {
  const size_t quarter = (end - first) / 4;
  State a, b, c, d;  // NOLINT(readability-isolate-declaration)
  for (size_t row = first; row < first + quarter; ++row) {
    add(a, row);
    add(b, row + quarter);
    add(c, row + 2 * quarter);
    add(d, row + 3 * quarter);
  }
  for (size_t row = first + 4 * quarter; row < end; ++row) add(d, row);
  for (const State& later : {b, c, d}) a.merge(later);
  return a;
}

// The states of the first `count` stretches, each merged with those before it.
template <class State, class Add>
std::vector<Values<State>> totals_up_to(const Groups& groups, const Stretches& stretches,
                                        size_t count, Add add) {
  std::vector<Values<State>> totals(count);
  for_each_task(count, [&](size_t s) {
    totals[s] = fresh_states<State>(groups.count());
    if (groups.has_keys()) {
      pass_over(groups, stretches.first(s), stretches.first(s + 1), totals[s].data(), add);
    } else {
      totals[s][0] = total_of<State>(stretches.first(s), stretches.first(s + 1), add);
    }
  });
  for_each_block(count > 1 ? groups.count() : 0, [&](size_t first, size_t end) {
    for (size_t s = 1; s < count; ++s) {
      for (size_t group = first; group < end; ++group) {
        State total = totals[s - 1][group];
        total.merge(totals[s][group]);
        totals[s][group] = total;
      }
    }
  });
  return totals;
}

// Each group's state after `add(state, row)` for all its rows.
template <class State, class Add>
Values<State> reduce(const Groups& groups, Add add) {
  const Stretches stretches(groups.rows, groups.count());
  return totals_up_to<State>(groups, stretches, stretches.count, add).back();
}

// Calls `step(state, row)` with the state that the group's earlier rows have left. It must change
// that as `add` does.
template <class State, class Add, class Step>
void scan(const Groups& groups, Add add, Step step) {
  const Stretches stretches(groups.rows, groups.count());
  const std::vector<Values<State>> totals =
      totals_up_to<State>(groups, stretches, stretches.count - 1, add);
  for_each_task(stretches.count, [&](size_t s) {
    const Values<State> states = s > 0 ? totals[s - 1] : fresh_states<State>(groups.count());
    pass_over(groups, stretches.first(s), stretches.first(s + 1), states.data(), step);
  });
}

}  // namespace tidemill::expr
