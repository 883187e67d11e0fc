#pragma once

#include <vector>

#include "base/short_text.h"
#include "expr/arrays.h"

// Both tables give each different key a place for its number, which starts as kNoRow.
namespace tidemill::expr {

// For integers that lie close together.
class DirectTable {
 public:
  DirectTable(int64_t least, size_t range) : least_(least), numbers_(range) {
    std::fill_n(numbers_.data(), range, kNoRow);
  }

  bool is_large() const { return numbers_.size() > (64 << 10); }
  void reserve(size_t /*keys*/) {}
  void prefetch(uint64_t key) const {
    __builtin_prefetch(numbers_.data() + std::min(key - least_, numbers_.size()));
  }
  uint32_t& operator[](uint64_t key) { return numbers_[key - least_]; }

 private:
  uint64_t least_;
  Values<uint32_t> numbers_;
};

// A random number for the process, so that keys cannot be chosen to collide.
uint64_t hash_seed();

template <class Key>
class HashTable {
 public:
  bool is_large() const { return slots_.size() > (16 << 10); }

  void reserve(size_t keys) {
    // A small table is kept nearly empty, since a collision costs a mispredicted branch.
    const size_t wanted = std::max(std::min<size_t>(32 * keys, 8 << 10), 2 * keys);
    if (wanted <= slots_.size()) return;
    const Values<Slot> old = std::exchange(slots_, Values<Slot>(std::bit_ceil(wanted)));
    shift_ = 64 - std::countr_zero(slots_.size());
    std::fill_n(slots_.data(), slots_.size(), Slot{{}, kNoRow});
    for (const Slot& slot : std::span(old.data(), old.size())) {
      if (slot.number != kNoRow) (*this)[slot.key] = slot.number;
    }
  }

  void prefetch(const Key& key) const { __builtin_prefetch(&slots_[home(key)]); }

  uint32_t& operator[](const Key& key) {
    for (size_t at = home(key);; at = (at + 1) & (slots_.size() - 1)) {
      Slot& slot = slots_[at];
      if (slot.key == key) [[likely]] {
        return slot.number;
      }
      if (slot.number != kNoRow) continue;
      slot.key = key;
      return slot.number;
    }
  }

 private:
  struct Slot {
    Key key;
    uint32_t number;
  };

  size_t mix(uint64_t a, uint64_t b) const {
    const __uint128_t product = __uint128_t{a ^ seed_} * (b ^ std::rotl(seed_, 29));
    return (static_cast<uint64_t>(product >> 64) ^ static_cast<uint64_t>(product)) *
               0x9E3779B97F4A7C15 >>
           shift_;
  }
  size_t home(uint64_t key) const { return mix(key, 0); }
  size_t home(const ShortText& key) const { return mix(key.head, key.tail); }

  uint64_t seed_ = hash_seed();
  Values<Slot> slots_;
  int shift_ = 0;
};

}  // namespace tidemill::expr
