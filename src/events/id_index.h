#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "events/log.h"

namespace tidemill::events {

// Tells which of the ids that clients chose are in a log already. It is read from the segments'
// fingerprints when the first such id comes. Not thread-safe.
class IdIndex {
 public:
  // Ids that summaries remember count as being in the log, unless `for_undo`.
  explicit IdIndex(bool for_undo = false) : for_undo_(for_undo) {}

  // Removes events whose own id is in the log, or earlier in `events`. Call it in a transaction
  // that writes. If that has changed the log before this call and then fails, the index is spent.
  void drop_known(const Log& log, std::vector<Event>& events);

 private:
  using Digest = std::pair<uint64_t, uint64_t>;
  struct Entry {
    uint32_t fingerprint = 0;
    // From 1. Nothing is here if it is 0.
    uint32_t source = 0;
  };
  struct Source {
    Range range;
    size_t entries = 0;
    bool replaced = false;
    // Of all its ids, sorted, once one has been looked for.
    std::vector<Digest> digests;
  };

  void catch_up(const Log& log);
  void add(const Segment& segment);
  void rebuild(size_t more);
  void insert(Entry entry);
  size_t home_of(uint32_t fingerprint) const { return fingerprint * (entries_.size() >> 4) >> 28; }
  bool has(const Log& log, std::string_view id);
  const std::vector<Digest>& digests_of(const Log& log, Source& source);
  static Digest digest_of(std::string_view id);

  bool for_undo_;
  int64_t version_ = 0;
  std::vector<Source> sources_ = std::vector<Source>(1);
  // The sources that have not been replaced, by their last number.
  std::map<int64_t, uint32_t> current_;
  std::vector<Entry> entries_;
  size_t used_ = 0;
  size_t digests_held_ = 0;
};

// By the id of their log.
using IdIndexes = std::map<int64_t, IdIndex>;

}  // namespace tidemill::events
