#pragma once

#include <compare>
#include <span>
#include <vector>

#include "features/total.h"
#include "features/window.h"

namespace tidemill::features {

// Orders an entity's rows. Times are in microseconds.
struct Stamp {
  int64_t time = 0;
  int64_t created = 0;
  int64_t arrival = 0;

  auto operator<=>(const Stamp&) const = default;
};

// A number, as an integer or a real.
struct Measure {
  bool counts = false;
  int64_t integer = 0;
  double real = 0;
};

// Moves one window along one entity's events. Training sets and online reads both come from here.
class Sweep {
 public:
  // The events are sorted, and must outlive the sweep. `earlier` stands for events that are gone.
  void start(const Window& window, std::span<const Stamp> stamps, std::span<const Measure> measures,
             bool as_known, const Total& earlier = {});
  // Never back.
  void move_to(int64_t time);
  // Until this time, moving on changes nothing.
  int64_t steady_until() const;

  const Total& total() const { return total_; }
  // Of a window that is a total.
  Measure number() const;
  // Of any other: the events whose values it gives, the oldest first.
  std::span<const uint32_t> holders() const;

 private:
  void enter(uint32_t event);
  void add_to_total(uint32_t event, int sign);
  bool is_extreme() const;
  bool is_worse(uint32_t a, uint32_t b) const;

  const Window* window_ = nullptr;
  std::span<const Stamp> stamps_;
  std::span<const Measure> measures_;
  bool as_known_ = true;
  // Events before these have expired, and have happened.
  uint32_t expired_ = 0;
  uint32_t happened_ = 0;
  // A heap of those that have happened and are not yet known, by when they will be.
  std::vector<std::pair<int64_t, uint32_t>> late_;
  std::vector<bool> entered_;
  Total total_;
  // A heap for a minimum or maximum, and otherwise sorted.
  std::vector<uint32_t> held_;
};

}  // namespace tidemill::features
