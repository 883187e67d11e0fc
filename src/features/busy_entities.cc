#include "features/busy_entities.h"

#include "features/online_set.h"

namespace tidemill::features {
namespace {

size_t memory_of(const Cell& cell) {
  size_t bytes = sizeof(Cell) + cell.text.size();
  for (const Cell& item : cell.items) bytes += memory_of(item);
  return bytes;
}

}  // namespace

std::string BusyEntities::key_of(std::string_view definition, std::span<const size_t> features,
                                 std::string_view value) {
  constexpr size_t kBusyBytes = 4096;
  if (value.size() < kBusyBytes) return {};
  std::string key = seal_of(value).append(definition);
  for (const size_t feature : features) put_number(key, static_cast<int64_t>(feature));
  return key;
}

bool BusyEntities::recall(const std::string& key, int64_t time, std::span<Found* const> into) {
  const std::scoped_lock lock(mutex_);
  const auto known = kept_.find(key);
  if (known == kept_.end() || time < known->second.from || time >= known->second.until) {
    return false;
  }
  for (size_t i = 0; i < into.size(); ++i) *into[i] = known->second.answer[i];
  return true;
}

void BusyEntities::keep(const std::string& key, int64_t from, int64_t until,
                        std::span<Found* const> answer) {
  constexpr size_t kMostKeptBytes = 64 << 20;
  Kept kept{from, until};
  size_t bytes = sizeof(Kept) + sizeof(std::string) + key.size();
  for (const Found* const found : answer) {
    bytes += memory_of(kept.answer.emplace_back(*found).value);
  }
  const std::scoped_lock lock(mutex_);
  // Most are then of values that have been replaced.
  if (bytes_ > kMostKeptBytes) {
    kept_.clear();
    bytes_ = 0;
  }
  bytes_ += bytes;
  kept_[key] = std::move(kept);
}

}  // namespace tidemill::features
