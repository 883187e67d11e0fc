#include "sparse/frozen_table.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace tidemill::sparse {
namespace {

constexpr uint32_t kKeysPerSlot = 4;
// A key is nearly always among this many from the start of its slot. As many follow the last key.
constexpr uint32_t kWindow = 8;

uint32_t slots_for(uint64_t keys) { return static_cast<uint32_t>(keys / kKeysPerSlot + 1); }

size_t slot_of(uint64_t key, uint32_t slots) {
  return static_cast<size_t>(__uint128_t{key} * slots >> 64);
}

uint64_t padded(uint64_t bytes) { return round_up(bytes, FrozenTable::kAlignment); }
uint64_t key_bytes(uint64_t keys) { return padded((keys + kWindow) * sizeof(uint64_t)); }
uint64_t directory_bytes(uint64_t keys) { return padded(slots_for(keys) * sizeof(uint32_t)); }

}  // namespace

uint64_t FrozenTable::stored_bytes(uint64_t keys, RowCoding coding) {
  return key_bytes(keys) + directory_bytes(keys) + padded(keys * coding.bytes());
}

void FrozenTable::store(const Space& space, std::span<const uint32_t> kept, RowCoding coding,
                        const std::function<void(std::span<const std::byte>)>& write) {
  const uint64_t count = space.counts().keys;
  const uint32_t slots = slots_for(count);
  // A counting sort by slot, which leaves each slot's start in the directory.
  std::vector<uint32_t> directory(directory_bytes(count) / sizeof(uint32_t));
  space.for_each_key([&](uint64_t key) { ++directory[slot_of(key, slots)]; });
  std::partial_sum(directory.begin(), directory.begin() + slots, directory.begin());
  std::vector<uint64_t> keys(key_bytes(count) / sizeof(uint64_t), UINT64_MAX);
  space.for_each_key([&](uint64_t key) { keys[--directory[slot_of(key, slots)]] = key; });
  for (uint32_t slot = 0; slot < slots; ++slot) {
    std::sort(&keys[directory[slot]], &keys[slot + 1 < slots ? directory[slot + 1] : count]);
  }
  write(std::as_bytes(std::span(keys)));
  write(std::as_bytes(std::span(directory)));

  const size_t run = (256 << 10) / coding.bytes() + 1;
  FoundRows found;
  std::vector<float> row(kept.size());
  std::vector<std::byte> bytes;
  for (size_t first = 0; first < count; first += run) {
    space.find(std::span(keys).subspan(first, std::min(run, count - first)), found);
    bytes.resize(found.rows.size() * coding.bytes());
    for (size_t i = 0; i < found.rows.size(); ++i) {
      __builtin_prefetch(found.rows[std::min(i + 16, found.rows.size() - 1)]);
      for (size_t j = 0; j < kept.size(); ++j) row[j] = found.rows[i][kept[j]];
      coding.encode(row.data(), &bytes[i * coding.bytes()]);
    }
    write(bytes);
  }
  write(std::vector<std::byte>(padded(count * coding.bytes()) - count * coding.bytes()));
}

void FrozenTable::attach(size_t space, uint32_t keys, std::shared_ptr<const std::byte> stored) {
  const std::byte* const start = stored.get();
  spaces_[space] = {std::move(stored),
                    keys,
                    slots_for(keys),
                    reinterpret_cast<const uint64_t*>(start),
                    reinterpret_cast<const uint32_t*>(start + key_bytes(keys)),
                    start + key_bytes(keys) + directory_bytes(keys)};
}

SpaceSize FrozenTable::size_of(size_t space) const {
  return {spaces_[space].count, 0, stored_bytes(spaces_[space].count, coding_)};
}

uint32_t FrozenTable::FrozenSpace::position(uint64_t key, uint32_t start) const {
  size_t at = start;
  for (uint32_t i = 0; i < kWindow; ++i) at += keys[size_t{start} + i] < key ? 1 : 0;
  if (at == size_t{start} + kWindow && at < count) [[unlikely]] {
    // Doubling steps keep the search near, and quick even among keys that were made to cluster.
    size_t step = kWindow;
    for (; at + step < count && keys[at + step] < key; step *= 2) at += step;
    at = std::lower_bound(keys + at, keys + std::min<size_t>(at + step, count), key) - keys;
  }
  at = std::min<size_t>(at, count);
  return keys[at] == key ? at : count;
}

RowSource::Lease FrozenTable::find(const KeyBatch& keys, RowBatch& rows, const Team&) const {
  // What a group prefetches must still be in the cache for its next pass.
  constexpr size_t kGroupKeys = 256;
  rows.resize(keys.features.size());
  for (size_t first = 0, end = 0; first < rows.size(); first = end) {
    size_t count = 0;
    while (end < rows.size() && count < kGroupKeys) count += keys.features[end++].size();
    find_features(std::span(keys.features).subspan(first, end - first), &rows[first], count);
  }
  return {};
}

// Each pass asks for the memory that the next one reads, over several features, so that even the
// cache misses of a single row overlap.
void FrozenTable::find_features(std::span<const FeatureKeys> features, FoundRows* found,
                                size_t count) const {
  thread_local std::vector<uint32_t> scratch;
  if (scratch.size() < count) scratch.resize(count);
  for (const FeatureKeys& feature : features) {
    const FrozenSpace& space = spaces_[feature.space];
    for (const uint64_t key : feature.keys) {
      __builtin_prefetch(space.directory + slot_of(key, space.slots));
    }
  }
  uint32_t* place = scratch.data();
  for (const FeatureKeys& feature : features) {
    const FrozenSpace& space = spaces_[feature.space];
    for (const uint64_t key : feature.keys) {
      const uint32_t start = std::min(space.directory[slot_of(key, space.slots)], space.count);
      __builtin_prefetch(space.keys + start);
      __builtin_prefetch(space.keys + start + kWindow - 1);
      *place++ = start;
    }
  }
  place = scratch.data();
  const size_t row_bytes = coding_.bytes();
  for (size_t f = 0; f < features.size(); ++f) {
    const FrozenSpace& space = spaces_[features[f].space];
    found[f].rows.resize(features[f].size());
    float** row = found[f].rows.data();
    size_t unseen = 0;
    for (const uint64_t key : features[f].keys) {
      const uint32_t position = *place = space.position(key, *place);
      ++place;
      const std::byte* const stored = space.rows + position * row_bytes;
      __builtin_prefetch(stored);
      __builtin_prefetch(stored + row_bytes - 1);
      const bool absent = position == space.count;
      unseen += absent ? 1 : 0;
      *row++ = absent ? nullptr : reinterpret_cast<float*>(const_cast<std::byte*>(stored));
    }
    found[f].unseen = unseen;
  }
  place = scratch.data();
  for (size_t f = 0; coding_.rounded > 0 && f < features.size(); ++f) {
    decode(spaces_[features[f].space], place, found[f]);
    place += features[f].size();
  }
}

// A row is decoded once, so repeated keys cannot multiply the memory.
void FrozenTable::decode(const FrozenSpace& space, const uint32_t* positions,
                         FoundRows& found) const {
  // Open addressing, to one more than the first key that had a position.
  thread_local std::vector<uint32_t> firsts;
  const size_t count = found.rows.size();
  firsts.assign(std::bit_ceil(4 * count), 0);
  const size_t mask = firsts.size() - 1;
  size_t distinct = 0;
  thread_local std::vector<uint32_t> sources;
  sources.resize(count);
  for (uint32_t i = 0; i < count; ++i) {
    size_t slot = (positions[i] * 0x9E3779B97F4A7C15 >> 32) & mask;
    while (firsts[slot] != 0 && positions[firsts[slot] - 1] != positions[i]) {
      slot = (slot + 1) & mask;
    }
    distinct += firsts[slot] == 0 ? 1 : 0;
    if (firsts[slot] == 0) firsts[slot] = i + 1;
    sources[i] = firsts[slot] - 1;
  }
  found.decoded.resize(distinct * coding_.floats());
  float* next = found.decoded.data();
  for (uint32_t i = 0; i < count; ++i) {
    if (positions[i] == space.count) continue;
    if (sources[i] == i) {
      coding_.decode(space.rows + positions[i] * coding_.bytes(), next);
      found.rows[i] = next;
      next += coding_.floats();
    } else {
      found.rows[i] = found.rows[sources[i]];
    }
  }
}

}  // namespace tidemill::sparse
