#include "events/export.h"

#include <arrow/record_batch.h>

#include <atomic>

#include "base/times.h"
#include "events/event_reader.h"
#include "events/snapshot.h"
#include "events/tables.h"
#include "io/output_stream.h"
#include "io/table_writer.h"

namespace tidemill::events {

int64_t export_events(Store& store, const LogName& name, const Filter& filter,
                      const io::Location& destination, Progress& progress) {
  const std::string file = io::TextOutput::plain_name(destination);
  if (file.ends_with(".csv") || file.ends_with(".tsv") || file.ends_with(".db") ||
      file.ends_with(".sqlite") ||
      (file.ends_with(".parquet") && file.size() < destination.path().size())) {
    fail("cannot write {}: choose a .jsonl, .jsonl.gz, .jsonl.zst or .parquet file",
         destination.name());
  }
  Snapshot snapshot(store, name);
  if (destination.is_local() && store.owns(destination.path())) {
    fail("cannot write {}: it is the event store itself", destination.name());
  }
  if (const int64_t whole = whole_from(*store.connect(), name.app);
      filter.start < whole && (filter.start != INT64_MIN || filter.until != INT64_MAX)) {
    progress.note("Cleaning has removed events from before " + time_text(whole));
  }
  std::atomic<int64_t> count = 0;
  const auto write_all = [&](auto& output, const auto& prepare) {
    progress.start("Exporting");
    snapshot.each(stretches_of(snapshot.segments(), std::bind_front(&Filter::may_match, &filter)),
                  progress, [&](Events events) {
                    std::erase_if(events.list, [&](const Event& e) { return !filter.matches(e); });
                    count += std::ssize(events.list);
                    return prepare(events.list);
                  });
    output.commit();
    progress.clear();
  };
  if (file.ends_with(".parquet")) {
    const auto table = io::TableWriter::open(destination, event_rows({}, nullptr)->schema());
    write_all(*table, [&](const std::vector<Event>& events) {
      return table->prepare(event_rows(events, nullptr));
    });
  } else {
    io::TextOutput lines(destination);
    write_all(lines, [&](const std::vector<Event>& events) {
      std::string text;
      for (const Event& event : events) {
        append_json(text, event);
        text += '\n';
      }
      return [&lines, text = std::move(text)] { lines.write(text); };
    });
  }
  return count;
}

}  // namespace tidemill::events
