#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "sparse/bucket.h"
#include "sparse/pages.h"

namespace tidemill::sparse {

// Maps whole 64-bit keys to a value that is never 0, and a stamp. Not thread-safe.
//
// A full bucket overflows into the next. Buckets are in the order of their keys' hashes, so a
// rebuild reads and writes in sequence, and gives back the old memory as it goes.
class KeyIndex {
 public:
  struct Entry {
    uint64_t key;
    uint32_t value;
    uint32_t stamp;
  };
  struct Slot {
    uint32_t& value;
    uint32_t& stamp;
  };

  // With room for `entries`.
  explicit KeyIndex(size_t entries = 0);

  size_t size() const { return size_; }
  size_t bytes() const { return bucket_count_ * sizeof(Bucket); }
  static size_t bytes_for(size_t entries) { return buckets_for(entries) * sizeof(Bucket); }

  // The value of each key that is in its first bucket and, unless `stamp` is 0, has that stamp. The
  // others get 0, and may still be there. Free of branches, and prefetching.
  void find_most(std::span<const uint64_t> keys, uint32_t stamp, uint32_t* values) const;
  void prefetch_overflow(uint64_t key) const { __builtin_prefetch(buckets() + home(key) + 1); }
  // 0 if the key is absent.
  uint32_t find(uint64_t key) const;
  // A new key has the value 0, which the caller must replace.
  Slot find_or_add(uint64_t key);

  // Visits all entries, several at a time.
  void for_each_run(const std::function<void(std::span<const Entry>)>& visit) const;
  // Visits about `count` entries, chosen without regard to their age or use.
  void sample(size_t count, const std::function<void(const Entry&)>& visit) const;
  void reserve(size_t entries) {
    if (entries > capacity_) rebuild(entries);
  }
  // Resizes for `entries`. `edit` may change the value of each entry, and drops it by setting 0.
  void rebuild(size_t entries, const std::function<void(std::span<Entry>)>& edit = {});

 private:
  struct Place {
    Bucket& bucket;
    unsigned way;
  };

  static size_t buckets_for(size_t entries);
  size_t home(uint64_t key) const { return Bucket::home(key, bucket_count_); }
  Bucket* buckets() const { return pages_.as<Bucket>(); }
  // Where `key` is, or where it would go.
  Place probe(uint64_t key) const;
  void append(const Entry& entry);
  template <class Visit>
  static void for_each_run(const Bucket* buckets, size_t count, Visit visit);

  size_t bucket_count_;
  size_t capacity_;
  Pages pages_;
  size_t size_ = 0;
};

}  // namespace tidemill::sparse
