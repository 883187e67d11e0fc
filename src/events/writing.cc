#include "events/writing.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/spill.h"
#include "base/text.h"
#include "base/times.h"
#include "base/waves.h"
#include "events/archive.h"
#include "events/event_reader.h"
#include "events/records.h"
#include "io/find_files.h"
#include "io/text_file.h"

namespace tidemill::events {
namespace {

// Files are read and checked to the end before the store is locked.
class Import {
 public:
  explicit Import(Progress& progress) : progress_(progress) {}

  void read(const io::Location& file) {
    const std::string& name = file.name();
    std::optional<io::TextBlocks> text = io::open_text(file.open_stream(), name);
    if (!text) fail("{} is Parquet; events are imported from JSON lines", name);
    for (bool more = true; more;) {
      std::vector<io::TextBlock> blocks;
      while (more && blocks.size() < 8 * wave_size()) {
        std::optional<io::TextBlock> block = text->next({.quoting = false});
        more = block.has_value();
        if (block) blocks.push_back(std::move(*block));
      }
      in_waves(blocks.size(), [&](size_t block) { return stage(blocks[block], name); });
      progress_.update(read_, std::nullopt, "");
    }
  }

  // Returns how many were new.
  int64_t store_in(Log log) {
    IdIndex ids;
    int64_t stored = 0;
    auto next = segments_.begin();
    staged_.read(0, [&](std::string_view records) {
      for (RecordReader reader(records); !reader.done(); ++next) {
        Segment segment = next->segment;
        for (std::string* blob : {&segment.entities, &segment.ids, &segment.body}) {
          *blob = reader.text();
        }
        Events events;
        if (next->has_own_ids) events = unpack({&segment, 1});
        for (Event& event : events.list) event.own_id = true;
        ids.drop_known(log, events.list);
        const bool all_new = !next->has_own_ids || std::ssize(events.list) == segment.count;
        all_new ? log.append(segment) : log.append(events.list);
        stored += all_new ? segment.count : std::ssize(events.list);
      }
      progress_.update(stored, std::nullopt, "");
    });
    return stored;
  }

  int64_t events_read() const { return read_; }
  const std::set<std::string>& ignored_fields() const { return ignored_fields_; }

 private:
  struct Staged {
    // Its blobs are in `staged_`.
    Segment segment;
    bool has_own_ids;
  };

  std::function<void()> stage(const io::TextBlock& block, const std::string& file) {
    EventReader reader(EventReader::From::kFile, now_);
    int64_t line = block.first_line;
    for (const std::string_view text : split(block.text, '\n')) {
      try {
        if (!trim(text).empty()) reader.read_one(text);
      } catch (const Refusal& refusal) {
        fail("{}, line {}: {}; nothing was imported", file, line, refusal.what());
      }
      ++line;
    }
    std::vector<Event>& events = reader.events.list;
    if (events.empty()) return {};
    for (int64_t number = 0; Event& event : events) event.number = ++number;
    std::vector<std::string> blobs(1);
    std::vector<Staged> made;
    for (Segment& segment : make_segments(events, {1, std::ssize(events)})) {
      for (std::string* blob : {&segment.entities, &segment.ids, &segment.body}) {
        put_text(blobs[0], *blob);
        std::string().swap(*blob);
      }
      made.push_back({segment, std::ranges::any_of(events, &Event::own_id)});
    }
    return [this, blobs = std::move(blobs), made = std::move(made), count = std::ssize(events),
            ignored = reader.ignored_fields] {
      staged_.add(blobs);
      segments_.insert(segments_.end(), made.begin(), made.end());
      if (ignored_fields_.size() < 12) ignored_fields_.insert(ignored.begin(), ignored.end());
      read_ += count;
    };
  }

  Progress& progress_;
  int64_t now_ = time_now();
  Spill staged_{1};
  std::vector<Staged> segments_;
  std::set<std::string> ignored_fields_;
  int64_t read_ = 0;
};

Log open_for_writing(Database& database, const LogName& name) {
  return {database, find_or_make_log(database, app_id(database, name.app), name.channel)};
}

}  // namespace

Json import_events(Store& store, const LogName& name, const std::vector<std::string>& patterns,
                   Progress& progress) {
  // A wrong name fails before the files are read.
  app_id(*store.connect(), name.app);
  check_channel(name.channel);
  Import import(progress);
  progress.start("Reading");
  for (const io::InputFile& file : io::find_files(patterns)) import.read(file.location);

  progress.start("Storing");
  const Store::Connection database = store.connect();
  Transaction transaction(*database, Database::Access::kWrite);
  const int64_t stored = import.store_in(open_for_writing(*database, name));
  transaction.commit();
  progress.clear();
  if (!import.ignored_fields().empty()) {
    progress.note(fmt::format("Events have no such fields, so these were left out: {}",
                              fmt::join(import.ignored_fields(), ", ")));
  }
  return {{"app", name.app},
          {"imported", stored},
          {"already_there", import.events_read() - stored},
          {"ignored_fields", import.ignored_fields()}};
}

std::vector<std::string> insert_events(Store& store, const LogName& name, std::string_view array,
                                       IdIndexes& known) {
  EventReader reader(EventReader::From::kClient, time_now());
  reader.read_array(array, SIZE_MAX);
  if (!reader.problems.empty()) {
    const auto& [place, problem] = *reader.problems.begin();
    fail("events[{}]: {}; nothing was stored", place, problem);
  }
  std::vector<std::string> ids;
  ids.reserve(reader.events.list.size());
  for (const Event& event : reader.events.list) ids.emplace_back(event.id);
  const Store::Connection database = store.connect();
  Transaction transaction(*database, Database::Access::kWrite);
  Log log = open_for_writing(*database, name);
  known[log.id()].drop_known(log, reader.events.list);
  log.append(reader.events.list);
  transaction.commit();
  return ids;
}

Erasure erase_event(Database& database, int64_t app, int64_t log_id, int64_t number,
                    std::string_view id) {
  Transaction transaction(database, Database::Access::kWrite);
  Log log(database, log_id);
  const std::vector<Segment> segments = log.read({number, number});
  Events events = unpack(segments);
  const auto found = std::ranges::find(events.list, id, &Event::id);
  if (found == events.list.end()) return Erasure::kNotFound;
  // A summary would keep its effect.
  if (found->changes_properties() && Archive::is_compressing(database, app)) {
    return Erasure::kBeingCompressed;
  }
  events.list.erase(found);
  log.replace(make_segments(events.list, range_of(segments)));
  transaction.commit();
  return Erasure::kDone;
}

}  // namespace tidemill::events
