#include "events/cleaner.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/times.h"
#include "base/waves.h"
#include "events/archive.h"
#include "events/clean_plan.h"
#include "events/holds.h"
#include "events/id_index.h"

namespace tidemill::events {
namespace {

constexpr int64_t kSevenDays = int64_t{7} * 24 * 3600 * 1000;

// One step of a plan, applied to the segments that hold its events.
class Rewrite {
 public:
  Rewrite(const CleanPlan& plan, size_t step, std::vector<Segment> old) : old_(std::move(old)) {
    const CleanPlan::Changes changes = plan.changes(step);
    auto removed = changes.removed.begin();
    auto summary = changes.summaries.list.begin();
    Events events = unpack(old_);
    std::vector<Event> gone;
    size_t kept = 0;
    for (const Event& event : events.list) {
      while (removed != changes.removed.end() && *removed < event.number) ++removed;
      // Events that came after the snapshot may have been joined to its last segment.
      if ((removed == changes.removed.end() || *removed != event.number) &&
          !(plan.has_expired(event) && plan.steps()[step].range.has(event.number))) {
        events.list[kept++] = event;
        continue;
      }
      gone.push_back(event);
      whole_from_ = std::max(whole_from_, event.time + 1);
      if (summary != changes.summaries.list.end() && summary->number == event.number) {
        events.list[kept++] = *summary++;
      }
    }
    if (summary != changes.summaries.list.end()) fail("the log has lost an event during the clean");
    if (gone.empty()) return;
    fresh_ = make_segments(std::span(events.list).first(kept), range_of(old_));
    archived_ = pack(gone, range_of(old_).first);
  }

  bool is_needed() const { return !fresh_.empty(); }

  bool is_current(const Log& log) const {
    const auto identity = [](const Segment& s) { return std::pair(s.range.last, s.version); };
    return std::ranges::equal(old_, log.list(range_of(old_)), {}, identity, identity);
  }

  void write(Log& log, Archive& archive) const {
    if (!is_needed()) return;
    archive.push(log.id(), range_of(old_).first, archived_, whole_from_);
    log.replace(fresh_);
  }

 private:
  std::vector<Segment> old_;
  std::vector<Segment> fresh_;
  std::string archived_;
  int64_t whole_from_ = INT64_MIN;
};

// From the end of the log back, so that a summary is there before its events go.
void carry_out(const CleanPlan& plan, Store& store, Database& writer, int64_t log_id,
               Archive& archive, Progress& progress) {
  const Store::Connection reader = store.connect();
  std::mutex reading;
  const std::vector<Stretch>& steps = plan.steps();
  const auto read = [&](Database& database, size_t step) {
    std::vector<Segment> segments = Log(database, log_id).read(steps[step].range);
    if (segments.empty()) throw Refusal("the app or its channel has been deleted");
    return segments;
  };
  in_waves(
      steps.size(),
      [&](size_t piece) -> std::function<void()> {
        const size_t step = steps.size() - 1 - piece;
        if (!plan.may_change(step)) return {};
        std::unique_lock lock(reading);
        std::vector<Segment> segments = read(*reader, step);
        lock.unlock();
        Rewrite rewrite(plan, step, std::move(segments));
        if (!rewrite.is_needed()) return {};
        return [&, step, rewrite = std::move(rewrite)]() mutable {
          Transaction transaction(writer, Database::Access::kWrite);
          Log log(writer, log_id);
          if (!rewrite.is_current(log)) rewrite = Rewrite(plan, step, read(writer, step));
          rewrite.write(log, archive);
          transaction.commit();
        };
      },
      [&](size_t done) { show_progress(progress, steps, done); });
}

Json report_of(const CleanCounts& counts) {
  return {{"before", counts.before},
          {"after", counts.before - counts.removed()},
          {"removed", counts.removed()},
          {"expired", counts.expired},
          {"exact_copies", counts.exact_copies},
          {"repeats", counts.repeats},
          {"compressed", counts.compressed},
          {"summaries", counts.summaries}};
}

// Returns how many came back.
size_t restore(Log log, std::vector<Event> archived, IdIndex& ids) {
  const std::vector<Segment> segments = log.read({archived.front().number, archived.back().number});
  Events events = unpack(segments);
  // Summaries.
  std::erase_if(events.list, [&](const Event& event) {
    return std::ranges::binary_search(archived, event.number, {}, &Event::number);
  });
  // A client may have sent one again since.
  for (Event& event : archived) event.own_id = true;
  ids.drop_known(log, archived);
  std::vector<Event> merged(events.list.size() + archived.size());
  std::ranges::merge(events.list, archived, merged.begin(), {}, &Event::number, &Event::number);
  log.replace(make_segments(merged, range_of(segments)));
  return archived.size();
}

}  // namespace

Json clean(Store& store, const Engine& engine, const CleanOptions& options, Progress& progress) {
  const EventWindow& window = engine.window;
  const int64_t now = options.now.value_or(time_now());
  const Store::Connection writer = store.connect();
  std::optional<Archive> archive;
  if (!options.dry_run && !window.changes_nothing()) {
    progress.start("Cleaning");
    archive.emplace(*writer, engine.app, options.patience, progress);
    if (options.keep_archive) archive->keep_for(*options.keep_archive);
    archive->expire(options.now);
    writer->reclaim_space();
    archive->start_clean(window.compress_properties, options.now,
                         options.keep_archive.value_or(kSevenDays));
  }
  CleanCounts total;
  int64_t held = 0;
  Json channels = Json::object();
  for (const auto& [channel, log] : logs_of(*writer, app_id(*writer, engine.app))) {
    progress.start("Planning");
    auto snapshot = std::make_unique<Snapshot>(store, LogName{engine.app, channel});
    const Hold hold = earliest_hold(*writer, log);
    const CleanPlan plan(*snapshot, window, now, hold.through, progress);
    if (!plan.steps().empty() && plan.steps().back().range.last > hold.through) {
      const int64_t count = plan.steps().back().range.last - hold.through;
      progress.note(
          fmt::format("The last {} events stay, until the feature set {} has copied them.", count,
                      hold.holder));
      held += count;
    }
    const int64_t planned_log = snapshot->log_id();
    // Space that a snapshot can see cannot be used again.
    snapshot.reset();
    progress.start("Cleaning");
    if (archive) carry_out(plan, store, *writer, planned_log, *archive, progress);
    total += plan.counts();
    if (!channel.empty()) channels[channel] = report_of(plan.counts());
  }
  if (archive) {
    archive->finish();
    archive->expire(options.now);
    writer->reclaim_space();
  }
  progress.clear();
  Json report = {
      {"app", engine.app},
      {"dry_run", options.dry_run},
      {"cutoff", window.duration ? Json(time_text(std::max(now - *window.duration, kEarliestTime)))
                                 : Json()}};
  report.update(report_of(total));
  report["held"] = held;
  report["channels"] = channels;
  return report;
}

Json undo(Store& store, const std::string& app, Progress& progress) {
  const Store::Connection database = store.connect();
  Archive archive(*database, app, 0, progress);
  const int64_t made = archive.start_undo();
  IdIndexes ids;
  size_t restored = 0;
  progress.start("Restoring");
  while (true) {
    Transaction transaction(*database, Database::Access::kWrite);
    std::optional<Archive::Step> step = archive.pop();
    if (!step) break;
    restored += restore(Log(*database, step->log), std::move(step->events.list),
                        ids.try_emplace(step->log, /*for_undo=*/true).first->second);
    transaction.commit();
    progress.update(restored, std::nullopt, "");
  }
  archive.finish();
  progress.clear();
  return {{"app", app}, {"cleaned_at", time_text(made)}, {"restored", restored}};
}

}  // namespace tidemill::events
