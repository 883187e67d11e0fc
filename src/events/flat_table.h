#pragma once

#include <cstdint>
#include <vector>

namespace tidemill::events {

// A set of small values whose hashes are already random. It only grows.
template <class Value>
class FlatTable {
 public:
  // The value that is equal to this one, or null after adding it. Valid until the next call.
  template <class Equal>
  Value* find_or_add(uint64_t hash, const Value& value, Equal equal) {
    if (2 * values_.size() >= slots_.size()) grow();
    const auto short_hash = static_cast<uint32_t>(hash);
    const size_t mask = slots_.size() - 1;
    size_t place = short_hash & mask;
    for (; slots_[place].value != 0; place = (place + 1) & mask) {
      const Slot slot = slots_[place];
      if (slot.hash == short_hash && equal(values_[slot.value - 1], value)) {
        return &values_[slot.value - 1];
      }
    }
    values_.push_back(value);
    slots_[place] = {short_hash, static_cast<uint32_t>(values_.size())};
    return nullptr;
  }

 private:
  struct Slot {
    uint32_t hash = 0;
    // From 1. Nothing is here if it is 0.
    uint32_t value = 0;
  };

  void grow() {
    std::vector<Slot> old(slots_.empty() ? 1024 : 4 * slots_.size());
    old.swap(slots_);
    const size_t mask = slots_.size() - 1;
    for (const Slot slot : old) {
      if (slot.value == 0) continue;
      size_t place = slot.hash & mask;
      while (slots_[place].value != 0) place = (place + 1) & mask;
      slots_[place] = slot;
    }
  }

  std::vector<Slot> slots_;
  std::vector<Value> values_;
};

}  // namespace tidemill::events
