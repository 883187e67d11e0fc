#include "events/id_index.h"

#include <xxhash.h>

#include <algorithm>
#include <unordered_set>

#include "events/entity_state.h"

namespace tidemill::events {
namespace {

constexpr size_t kMostDigests = 8 << 20;

}  // namespace

void IdIndex::drop_known(const Log& log, std::vector<Event>& events) {
  if (std::ranges::none_of(events, &Event::own_id)) return;
  catch_up(log);
  for (const Event& event : events) __builtin_prefetch(&entries_[home_of(fingerprint(event.id))]);
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_set<std::string_view> earlier(events.size(), &memory);
  size_t kept = 0;
  for (const Event& event : events) {
    if (!event.own_id || (earlier.insert(event.id).second && !has(log, event.id))) {
      events[kept++] = event;
    }
  }
  events.resize(kept);
}

void IdIndex::catch_up(const Log& log) {
  const int64_t version = log.head().version;
  // The database has been put back to a backup.
  if (version < version_) *this = IdIndex(for_undo_);
  const std::vector<Segment> segments = log.written_after(version_);
  size_t more = 0;
  for (const Segment& segment : segments) more += segment.ids.size() / sizeof(uint32_t);
  if (4 * (used_ + more) >= 3 * entries_.size()) rebuild(more);
  for (const Segment& segment : segments) add(segment);
  version_ = version;
}

void IdIndex::add(const Segment& segment) {
  auto old = current_.lower_bound(segment.range.first);
  while (old != current_.end() && sources_[old->second].range.first <= segment.range.last) {
    digests_held_ -= sources_[old->second].digests.size();
    sources_[old->second] = {.replaced = true};
    old = current_.erase(old);
  }
  const auto source = static_cast<uint32_t>(sources_.size());
  const size_t count = segment.ids.size() / sizeof(uint32_t);
  sources_.push_back({segment.range, count});
  current_[segment.range.last] = source;
  for (size_t i = 0; i < count; ++i) {
    __builtin_prefetch(
        &entries_[home_of(fingerprint_at(segment.ids, std::min(i + 16, count - 1)))]);
    insert({fingerprint_at(segment.ids, i), source});
  }
}

// Leaves out what was replaced, and makes room for as much again.
void IdIndex::rebuild(size_t more) {
  std::vector<uint32_t> renumbered(sources_.size());
  std::vector<Source> kept(1);
  for (auto& [last, source] : current_) {
    more += kept.emplace_back(std::move(sources_[source])).entries;
    source = renumbered[source] = static_cast<uint32_t>(kept.size() - 1);
  }
  sources_ = std::move(kept);
  const std::vector<Entry> old = std::exchange(entries_, std::vector<Entry>(2 * more + 4096));
  used_ = 0;
  for (const Entry entry : old) {
    if (renumbered[entry.source] != 0) insert({entry.fingerprint, renumbered[entry.source]});
  }
}

void IdIndex::insert(Entry entry) {
  size_t place = home_of(entry.fingerprint);
  while (entries_[place].source != 0) place = place + 1 == entries_.size() ? 0 : place + 1;
  entries_[place] = entry;
  ++used_;
}

bool IdIndex::has(const Log& log, std::string_view id) {
  const uint32_t wanted = fingerprint(id);
  for (size_t place = home_of(wanted); entries_[place].source != 0;
       place = place + 1 == entries_.size() ? 0 : place + 1) {
    if (entries_[place].fingerprint != wanted) continue;
    Source& source = sources_[entries_[place].source];
    if (!source.replaced && std::ranges::binary_search(digests_of(log, source), digest_of(id))) {
      return true;
    }
  }
  return false;
}

const std::vector<IdIndex::Digest>& IdIndex::digests_of(const Log& log, Source& source) {
  if (!source.digests.empty()) return source.digests;
  if (digests_held_ > kMostDigests) {
    for (Source& each : sources_) each.digests = std::vector<Digest>();
    digests_held_ = 0;
  }
  const Events events = unpack(log.read(source.range));
  source.digests.reserve(events.list.size());
  for (const Event& event : events.list) {
    source.digests.push_back(digest_of(event.id));
    if (for_undo_ || event.property_times.empty()) continue;
    for (const std::string& id : remembered_ids(event)) source.digests.push_back(digest_of(id));
  }
  std::ranges::sort(source.digests);
  digests_held_ += source.digests.size();
  return source.digests;
}

IdIndex::Digest IdIndex::digest_of(std::string_view id) {
  const XXH128_hash_t hash = XXH3_128bits(id.data(), id.size());
  return {hash.low64, hash.high64};
}

}  // namespace tidemill::events
