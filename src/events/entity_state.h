#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "events/event.h"

namespace tidemill::events {

// What an entity's $set, $unset and $delete events add up to, in whatever order they are applied.
// Each key goes to its latest writer, and removals are remembered: the last-writer-wins map of
// Shapiro, Preguica, Baquero and Zawirski (2011).
class EntityState {
 public:
  void apply(const Event& event);
  // The same, for a state that is to give a summary.
  void apply_and_remember(const Event& event);

  bool exists() const { return set_ != Stamp() && set_ >= deleted_; }
  // A compact JSON object, in the order of its keys.
  std::string properties();

  int64_t events_applied() const { return applied_; }
  int64_t last_time() const { return last_.time; }

  // One event that stands for all of them, now and whatever arrives later, if it takes the place of
  // the one that arrived last. Its propertyTimes has the times that are earlier than its own. The
  // caller names the entity, and gives it an id.
  Event summary(Events& memory);

 private:
  struct Stamp {
    int64_t time = INT64_MIN;
    int64_t number = 0;
    auto operator<=>(const Stamp&) const = default;
  };
  struct Key {
    std::string name;
    // Empty if it was removed.
    std::string value;
    Stamp stamp;
  };

  // Leaves the latest of each key, sorted by name.
  void settle();
  // Leaves the ids of events that would win a tie if they were sent again.
  void settle_ids();

  std::vector<Key> keys_;
  size_t settled_ = 0;
  // With their quotes, and their times.
  std::vector<std::pair<std::string, int64_t>> ids_;
  size_t settled_ids_ = 0;
  Stamp set_;
  Stamp deleted_;
  Stamp last_;
  int16_t last_zone_ = 0;
  int64_t last_number_ = 0;
  int64_t created_ = INT64_MIN;
  int64_t applied_ = 0;
};

// Of the events that a summary stands for, the ids that it remembers.
std::vector<std::string> remembered_ids(const Event& event);

}  // namespace tidemill::events
