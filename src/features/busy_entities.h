#pragma once

#include <mutex>
#include <unordered_map>

#include "features/record.h"

namespace tidemill::features {

// Windows take time in line with an entity's events, and one with many is asked for often. So its
// answer is kept until its value changes, or an event enters or leaves a window. Thread-safe.
class BusyEntities {
 public:
  // Empty if the value is quick to read. `definition` is the seal of the set's.
  static std::string key_of(std::string_view definition, std::span<const size_t> features,
                            std::string_view value);

  // Returns false if it has no answer for that time.
  bool recall(const std::string& key, int64_t time, std::span<Found* const> into);
  // It holds from `from` up to `until`.
  void keep(const std::string& key, int64_t from, int64_t until, std::span<Found* const> answer);

 private:
  struct Kept {
    int64_t from = 0;
    int64_t until = 0;
    std::vector<Found> answer;
  };

  std::mutex mutex_;
  std::unordered_map<std::string, Kept> kept_;
  size_t bytes_ = 0;
};

}  // namespace tidemill::features
