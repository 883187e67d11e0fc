#include <arrow/record_batch.h>
#include <nanobind/stl/string_view.h>

#include <mutex>
#include <nlohmann/json.hpp>

#include "base/times.h"
#include "bindings/arrow_capsules.h"
#include "events/cleaner.h"
#include "events/export.h"
#include "events/snapshot.h"
#include "events/tables.h"
#include "events/writing.h"
#include "model/model_json.h"

namespace tidemill::bindings {
namespace {

using namespace events;
using model::to_text;
using OptionalText = std::optional<std::string>;

struct EventStore {
  EventStore(const OptionalText& url, const OptionalText& home) : store(store_url(url, home)) {}

  Store store;
  std::mutex inserting;
  IdIndexes ids;
};

// Gives `open` the chosen columns, without the GIL.
template <class Open>
nb::capsule stream(nb::handle schema, Open open) {
  Chosen chosen = schema.is_none() ? nullptr : import_schema(schema);
  std::shared_ptr<arrow::RecordBatchReader> rows;
  {
    const nb::gil_scoped_release released;
    rows = open(std::move(chosen));
  }
  return export_stream(rows);
}

void bind_settings(nb::module_& module) {
  nb::class_<LogName>(module, "LogName").def(nb::init<std::string, std::string>());
  nb::class_<Filter>(module, "EventFilter")
      .def(nb::init<>())
      .def_rw("start", &Filter::start)
      .def_rw("until", &Filter::until)
      .def_rw("names", &Filter::names)
      .def_rw("entity_type", &Filter::entity_type)
      .def_rw("entity_id", &Filter::entity_id)
      .def_rw("target_entity_type", &Filter::target_type)
      .def_rw("target_entity_id", &Filter::target_id);
  nb::class_<CleanOptions>(module, "CleanOptions")
      .def(nb::init<>())
      .def_rw("now", &CleanOptions::now)
      .def_rw("patience", &CleanOptions::patience)
      .def_rw("dry_run", &CleanOptions::dry_run)
      .def_rw("keep_archive", &CleanOptions::keep_archive);
  nb::class_<Engine>(module, "Engine")
      .def_ro("app", &Engine::app)
      .def_ro("params", &Engine::params);
  module.def("parse_engine", &parse_engine);
  module.def("time_setting", &time_setting);
  module.def("duration_setting", &duration_setting);
}

}  // namespace

void bind_events(nb::module_& module) {
  bind_settings(module);
  nb::class_<EventStore>(module, "EventStore")
      .def(nb::init<OptionalText, OptionalText>(), nb::arg().none(), nb::arg().none())
      .def(
          "new_key",
          [](EventStore& self, const std::string& app, bool with_app,
             const std::vector<std::string>& names, const OptionalText& key) {
            return to_text((with_app ? new_app : new_key)(self.store, app, {names, key}));
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), WithoutGil())
      .def(
          "apps", [](EventStore& self) { return to_text(list_apps(self.store)); }, WithoutGil())
      .def(
          "delete_key",
          [](EventStore& self, const std::string& app, const std::string& id) {
            delete_key(self.store, app, id);
          },
          WithoutGil())
      .def(
          "delete", [](EventStore& self, const LogName& log) { delete_events(self.store, log); },
          WithoutGil())
      .def(
          "insert",
          [](EventStore& self, const LogName& log, std::string_view array) {
            const std::scoped_lock lock(self.inserting);
            return insert_events(self.store, log, array, self.ids);
          },
          WithoutGil())
      .def(
          "import_events",
          [](EventStore& self, const LogName& log, const std::vector<std::string>& patterns,
             bool quiet) {
            Progress progress(quiet, check_interrupt);
            return to_text(import_events(self.store, log, patterns, progress));
          },
          WithoutGil())
      .def(
          "export_events",
          [](EventStore& self, const LogName& log, const Filter& filter, const std::string& path,
             bool quiet) {
            Progress progress(quiet, check_interrupt);
            return export_events(self.store, log, filter, io::Location(path), progress);
          },
          WithoutGil())
      .def(
          "events",
          [](EventStore& self, const LogName& log, const Filter& filter, nb::handle schema) {
            return stream(schema, [&](Chosen chosen) {
              return stream_events(self.store, log, filter, std::move(chosen));
            });
          },
          nb::arg(), nb::arg(), nb::arg().none())
      .def(
          "version",
          [](EventStore& self, const LogName& log) { return Snapshot(self.store, log).version(); },
          WithoutGil())
      .def(
          "entities",
          [](EventStore& self, const LogName& log, const std::string& type,
             std::optional<int64_t> at, nb::handle schema) {
            return stream(schema, [&](Chosen chosen) {
              Progress progress(true, check_interrupt);
              return stream_entities(read_entities(self.store, log, type, at, progress),
                                     std::move(chosen));
            });
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none())
      .def(
          "clean",
          [](EventStore& self, const Engine& engine, const CleanOptions& options, bool quiet) {
            Progress progress(quiet, check_interrupt);
            return to_text(clean(self.store, engine, options, progress));
          },
          WithoutGil())
      .def(
          "undo",
          [](EventStore& self, const std::string& app, bool quiet) {
            Progress progress(quiet, check_interrupt);
            return to_text(undo(self.store, app, progress));
          },
          WithoutGil());
}

}  // namespace tidemill::bindings
