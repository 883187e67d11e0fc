#include "events/tables.h"

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/array/util.h>
#include <arrow/io/memory.h>
#include <arrow/json/reader.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>

#include "base/arrow_status.h"
#include "base/text.h"
#include "events/json_text.h"
#include "events/snapshot.h"
#include "io/json_format.h"
#include "io/wave_reader.h"

namespace tidemill::events {
namespace {

using Batch = std::shared_ptr<arrow::RecordBatch>;

arrow::Result<Batch> decode(std::string_view lines, const Chosen& chosen) {
  arrow::json::ReadOptions reading{.use_threads = false};
  reading.block_size = static_cast<int32_t>(lines.size()) + 1;
  arrow::json::ParseOptions parsing{.explicit_schema = chosen};
  parsing.unexpected_field_behavior = arrow::json::UnexpectedFieldBehavior::Ignore;
  ARROW_ASSIGN_OR_RAISE(const auto reader,
                        arrow::json::TableReader::Make(arrow::default_memory_pool(),
                                                       std::make_shared<arrow::io::BufferReader>(
                                                           std::make_shared<arrow::Buffer>(lines)),
                                                       reading, parsing));
  ARROW_ASSIGN_OR_RAISE(const auto table, reader->Read());
  return table->CombineChunksToBatch();
}

class Columns {
 public:
  explicit Columns(size_t rows) : rows_(rows) {}

  // Empty text is null.
  template <class Get>
  void add_text(std::string_view name, Get get) {
    arrow::StringBuilder builder;
    size_t bytes = 0;
    for (size_t row = 0; row < rows_; ++row) bytes += get(row).size();
    check(builder.Reserve(rows_) & builder.ReserveData(bytes), name);
    for (size_t row = 0; row < rows_; ++row) {
      const std::string_view text = get(row);
      text.empty() ? builder.UnsafeAppendNull() : builder.UnsafeAppend(text);
    }
    add(name, unwrap(builder.Finish(), name));
  }

  template <class Get>
  void add_time(std::string_view name, Get get) {
    arrow::TimestampBuilder builder(arrow::timestamp(arrow::TimeUnit::MILLI, "UTC"),
                                    arrow::default_memory_pool());
    check(builder.Reserve(rows_), name);
    for (size_t row = 0; row < rows_; ++row) builder.UnsafeAppend(get(row));
    add(name, unwrap(builder.Finish(), name));
  }

  template <class Get, class Name>
  void add_properties(const Chosen& chosen, Get get, Name name_of_row) {
    if (!chosen) {
      add_text("properties", [&](size_t row) { return get(row).empty() ? "{}" : get(row); });
      return;
    }
    std::vector<std::string> keys(chosen->num_fields());
    for (int i = 0; i < chosen->num_fields(); ++i) {
      io::append_quoted(keys[i], chosen->field(i)->name());
    }
    std::string lines;
    std::vector<std::string_view> values;
    for (size_t row = 0; row < rows_; ++row) {
      values.assign(keys.size(), {});
      for (Members members(get(row)); members.next();) {
        const auto wanted = std::ranges::find(keys, members.key);
        if (wanted != keys.end()) values[wanted - keys.begin()] = members.value;
      }
      lines += '{';
      for (size_t i = 0; i < keys.size(); ++i) {
        if (!values[i].empty()) append_member(lines, keys[i], values[i]);
      }
      lines += "}\n";
    }
    const arrow::Result<Batch> decoded =
        decode(rows_ == 0 ? "{}" : std::string_view(lines), chosen);
    for (size_t row = 0; !decoded.ok() && row < rows_; ++row) {
      explain(get(row), *chosen, keys, name_of_row(row));
    }
    const Batch typed = unwrap(decoded, "the types of the properties")->Slice(0, rows_);
    for (int i = 0; i < typed->num_columns(); ++i) add(typed->column_name(i), typed->column(i));
  }

  Batch finish() { return arrow::RecordBatch::Make(arrow::schema(fields_), rows_, arrays_); }

 private:
  void add(std::string_view name, std::shared_ptr<arrow::Array> array) {
    if (std::ranges::count(fields_, name, &arrow::Field::name) > 0) {
      fail("the property {} has the name of another column", quote(name));
    }
    fields_.push_back(arrow::field(std::string(name), array->type()));
    arrays_.push_back(std::move(array));
  }

  static void explain(std::string_view properties, const arrow::Schema& chosen,
                      const std::vector<std::string>& keys, const std::string& row) {
    for (int i = 0; i < chosen.num_fields(); ++i) {
      const std::optional<std::string_view> value = find_member(properties, keys[i]);
      if (value &&
          !decode(fmt::format("{{{}:{}}}", keys[i], *value), arrow::schema({chosen.field(i)}))
               .ok()) {
        fail("the property {} of {} is {}, which is no {}", quote(chosen.field(i)->name()), row,
             printable(*value), chosen.field(i)->type()->ToString());
      }
    }
  }

  size_t rows_;
  arrow::FieldVector fields_;
  arrow::ArrayVector arrays_;
};

Batch entity_rows(std::span<const Entity> entities, const Chosen& chosen) {
  Columns columns(entities.size());
  columns.add_text("entityId", [&](size_t row) { return std::string_view(entities[row].id); });
  columns.add_time("lastUpdated", [&](size_t row) { return entities[row].updated; });
  columns.add_properties(
      chosen, [&](size_t row) { return std::string_view(entities[row].properties); },
      [&](size_t row) { return "the entity " + quote(entities[row].id); });
  return columns.finish();
}

}  // namespace

Batch event_rows(std::span<const Event> events, const Chosen& chosen) {
  Columns columns(events.size());
  for (const TextField& field : kTextFields) {
    if (field.is_object) continue;
    columns.add_text(field.name, [&](size_t row) { return events[row].*field.member; });
  }
  columns.add_time("eventTime", [&](size_t row) { return events[row].time; });
  columns.add_time("creationTime", [&](size_t row) { return events[row].created; });
  columns.add_properties(
      chosen, [&](size_t row) { return events[row].properties; },
      [&](size_t row) { return "the event " + quote(events[row].id); });
  if (!chosen) {
    columns.add_text("propertyTimes", [&](size_t row) { return events[row].property_times; });
  }
  return columns.finish();
}

std::shared_ptr<arrow::RecordBatchReader> stream_events(Store& store, const LogName& name,
                                                        Filter filter, Chosen chosen) {
  const Batch empty = event_rows({}, chosen);
  auto snapshot = std::make_shared<Snapshot>(store, name);
  std::vector<Stretch> stretches =
      stretches_of(snapshot->segments(), std::bind_front(&Filter::may_match, &filter));
  const size_t pieces = stretches.size();
  return io::read_in_waves(
      empty->schema(), pieces,
      [snapshot = std::move(snapshot), stretches = std::move(stretches), filter = std::move(filter),
       chosen = std::move(chosen)](size_t piece) {
        Events events = snapshot->read(stretches[piece]);
        std::erase_if(events.list, [&](const Event& event) { return !filter.matches(event); });
        return event_rows(events.list, chosen);
      });
}

std::shared_ptr<arrow::RecordBatchReader> stream_entities(std::vector<Entity> entities,
                                                          Chosen chosen) {
  constexpr size_t kBatchBytes = 4 << 20;
  std::vector<size_t> starts = {0};
  for (size_t row = 0, bytes = 0; row < entities.size(); ++row) {
    bytes += entities[row].id.size() + entities[row].properties.size();
    if (bytes < kBatchBytes && row + 1 < entities.size()) continue;
    starts.push_back(row + 1);
    bytes = 0;
  }
  const Batch empty = entity_rows({}, chosen);
  const size_t pieces = starts.size() - 1;
  return io::read_in_waves(
      empty->schema(), pieces,
      [entities = std::move(entities), starts = std::move(starts),
       chosen = std::move(chosen)](size_t piece) {
        return entity_rows(
            std::span(entities).subspan(starts[piece], starts[piece + 1] - starts[piece]), chosen);
      });
}

}  // namespace tidemill::events
