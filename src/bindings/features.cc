#include <arrow/record_batch.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>

#include <nlohmann/json.hpp>

#include "base/arrow_status.h"
#include "base/environment.h"
#include "base/units.h"
#include "bindings/arrow_capsules.h"
#include "features/dead_letters.h"
#include "features/history.h"
#include "features/ingestion.h"
#include "features/label.h"
#include "features/online_writer.h"
#include "features/push_log.h"
#include "features/set_registry.h"
#include "features/training_set.h"
#include "model/model_json.h"

namespace tidemill::bindings {
namespace {

using namespace features;
using model::to_text;

nb::capsule no_rows(const std::shared_ptr<arrow::Schema>& schema) {
  return export_stream(unwrap(arrow::RecordBatchReader::Make({}, schema), "the columns"));
}

nb::capsule stream_of(const Rows& rows) {
  return export_stream(unwrap(arrow::RecordBatchReader::Make({rows}), "the rows"));
}

void bind_sets(nb::module_& module) {
  nb::class_<FeatureSet>(module, "FeatureSet")
      .def("__init__",
           [](FeatureSet* self, const std::string& json) {
             new (self) FeatureSet(FeatureSet::from_json(Json::parse(json)));
           })
      .def("json", [](const FeatureSet& self) { return to_text(self.to_json()); })
      .def_ro("name", &FeatureSet::name)
      .def("offered",
           [](const FeatureSet& self) {
             std::vector<std::pair<std::string, std::string>> types;
             types.reserve(self.offered.size());
             for (const Field& field : self.offered)
               types.emplace_back(field.name, field.type.name());
             return types;
           })
      .def("columns", [](const FeatureSet& self) { return History(self).columns(); })
      .def("no_rows", [](const FeatureSet& self) { return no_rows(table_schema(self)); });
  module.def("no_dead_letters", [] { return no_rows(dead_letter_schema()); });
  module.def("home_folder", &home_folder, nb::arg().none());
  module.def(
      "list_folder",
      [](const std::string& url) {
        std::vector<std::string> names;
        for (const io::Location::Entry& entry : io::Location(url).list())
          names.push_back(entry.name);
        return names;
      },
      WithoutGil());
  module.def("parse_size", &parse_size);
  nb::class_<SetRegistry>(module, "SetRegistry")
      .def(nb::init<std::string, std::string>())
      .def("apply", &SetRegistry::apply, WithoutGil())
      .def("get", &SetRegistry::get)
      .def("names", &SetRegistry::names);
}

void bind_ingestion(nb::module_& module) {
  nb::class_<IngestOptions>(module, "IngestOptions")
      .def(nb::init<std::string, std::string, std::string, int64_t, std::vector<std::string>>());
  module.def(
      "ingest",
      [](const FeatureSet& set, const io::Dataset& data, bool replay, const IngestOptions& options,
         bool quiet) {
        Progress progress(quiet, check_interrupt);
        return to_text(ingest(set, data, replay, options, progress));
      },
      WithoutGil());
  module.def("label", [](const io::Dataset& impressions, const io::Dataset& outcomes,
                         const LabelOptions& options, bool quiet) {
    Labelled labelled;
    {
      const nb::gil_scoped_release released;
      Progress progress(quiet, check_interrupt);
      labelled = label(impressions, outcomes, options, progress);
    }
    return nb::make_tuple(stream_of(labelled.rows), labelled.report);
  });
  nb::class_<LabelOptions>(module, "LabelOptions")
      .def(nb::init<std::vector<std::string>, int64_t, std::optional<int64_t>, int64_t, std::string,
                    std::string, std::string>(),
           nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg());
}

void bind_streams(nb::module_& module) {
  nb::class_<Messages>(module, "Messages")
      .def_ro("caught_up", &Messages::caught_up)
      .def("least_arrival_number",
           [](const Messages& self) {
             int64_t least = INT64_MAX;
             for (const Messages::Message& each : self.list)
               least = std::min(least, each.arrival_number);
             return least;
           })
      .def("lanes",
           [](const Messages& self) {
             std::vector<std::pair<std::string, int64_t>> lanes;
             lanes.reserve(self.lanes.size());
             for (const Messages::Lane& lane : self.lanes)
               lanes.emplace_back(lane.name, lane.through);
             return lanes;
           })
      .def(
          "ingest",
          [](const Messages& self, const FeatureSet& set, const std::vector<int64_t>& marks,
             const std::vector<std::string>& dead, const IngestOptions& options) {
            return to_text(ingest(set, self, marks, {dead.begin(), dead.end()}, options));
          },
          WithoutGil());
  nb::class_<Stream>(module, "Stream")
      .def(
          "read",
          [](Stream& self, const Stream::Marks& marks, int64_t milliseconds, bool quiet) {
            Progress progress(quiet, check_interrupt);
            return self.read(marks, std::chrono::milliseconds(milliseconds), progress);
          },
          WithoutGil())
      .def("release", &Stream::release, WithoutGil());
  module.def("open_kafka", &open_kafka, WithoutGil());
  module.def("open_pushes", [](const FeatureSet& set, const std::string& home) {
    return PushLog(home).open(set);
  });
  module.def(
      "open_events",
      [](const FeatureSet& set, const std::string& table, const std::string& url,
         const Stream::Marks& marks) {
        return open_events(set, table, std::make_shared<events::Store>(url, 1), marks);
      },
      WithoutGil());
  module.def(
      "close_events",
      [](const FeatureSet& set, const std::string& table, const std::string& url) {
        events::Store store(url);
        close_events(set, table, store);
      },
      WithoutGil());
  module.def("event_store_url", &events::store_url, nb::arg().none(), nb::arg().none());
}

struct Online {
  Online(const std::optional<std::string>& url, const std::string& home, const std::string& project)
      : store(OnlineStore::open(url, home)), reader(store, project) {}

  std::shared_ptr<OnlineStore> store;
  OnlineReader reader;
};

nb::object to_python(const Cell& cell, ValueType type) {
  using Item = ValueType::Item;
  if (cell.is_null()) return nb::none();
  if (type.is_list) {
    nb::list items;
    for (const Cell& each : cell.items) items.append(to_python(each, {type.item}));
    return std::move(items);
  }
  if (type.item == Item::kBytes) return nb::bytes(cell.text.data(), cell.text.size());
  if (type.item == Item::kString) return nb::str(cell.text.data(), cell.text.size());
  if (type.item == Item::kBool) return nb::bool_(cell.integer != 0);
  return type.is_real() ? nb::cast(cell.real) : nb::cast(cell.integer);
}

// Through Arrow, a few rows would take several times as long as their look-up.
nb::dict to_dict(const OnlineAnswer& answer) {
  nb::dict columns;
  for (const OnlineColumn& column : answer.columns) {
    nb::list values;
    for (size_t row = 0; row < answer.rows; ++row) {
      values.append(to_python(column[row].value, column.field.type));
    }
    columns[column.field.name.c_str()] = values;
  }
  return columns;
}

void bind_online(nb::module_& module) {
  nb::class_<TableState>(module, "TableState")
      .def(nb::init<std::string, std::string, int64_t, int64_t>());
  nb::class_<OnlineAnswer>(module, "OnlineAnswer")
      .def("json", &answer_json)
      .def("to_dict", &to_dict)
      .def("values", [](const OnlineAnswer& self) { return stream_of(self.values()); });
  nb::class_<Online>(module, "OnlineStore")
      .def(nb::init<std::optional<std::string>, std::string, std::string>(), nb::arg().none(),
           nb::arg(), nb::arg())
      .def(
          "read",
          [](Online& self, std::string_view body, std::optional<int64_t> at) {
            OnlineRequest request = read_online_request(body);
            request.at = at;
            return self.reader.read(request);
          },
          nb::arg(), nb::arg().none(), WithoutGil())
      .def(
          "rebuild",
          [](Online& self, const FeatureSet& set, const TableState& table, const io::Dataset* rows,
             bool quiet) {
            Progress progress(quiet, check_interrupt);
            return rebuild(*self.store, set, table, rows, progress);
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), WithoutGil())
      .def(
          "follow",
          [](Online& self, const FeatureSet& set, const TableState& table, bool applied,
             bool quiet) {
            Progress progress(quiet, check_interrupt);
            return follow(*self.store, set, table, applied, progress);
          },
          WithoutGil())
      .def(
          "remove",
          [](Online& self, const FeatureSet& set) {
            self.store->replace(set.full_name(), [](const OnlineStore::Put& /*put*/) {});
          },
          WithoutGil());
}

void bind_retrieval(nb::module_& module) {
  nb::class_<RetrievalOptions>(module, "RetrievalOptions")
      .def(nb::init<std::string, bool, uint64_t>());
  nb::class_<Plan>(module, "Plan")
      .def("__init__",
           [](Plan* self, const std::vector<std::string>& features, bool full_names,
              const SetRegistry& registry) {
             new (self) Plan(features, full_names, [&](const std::string& name) {
               return std::make_shared<FeatureSet>(registry.get(name));
             });
           })
      .def("stored_parts", [](const Plan& self) {
        std::vector<
            std::tuple<size_t, FeatureSet, std::vector<std::string>, std::optional<int64_t>>>
            parts;
        for (size_t i = 0; i < self.parts.size(); ++i) {
          const FeatureSet& set = *self.parts[i].set;
          if (set.kind == FeatureSet::Kind::kDerived) continue;
          const History history(set, self.parts[i].features);
          parts.emplace_back(i, set, history.columns(), history.reach());
        }
        return parts;
      });
  module.def(
      "retrieval",
      [](const io::Dataset& entities, nb::handle if_empty, const Plan& plan,
         const RetrievalOptions& options, bool quiet) {
        auto schema = if_empty.is_none() ? nullptr : import_schema(if_empty);
        const nb::gil_scoped_release released;
        Progress progress(quiet, check_interrupt);
        return std::make_shared<Retrieval>(entities, schema, plan, options, progress);
      },
      nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg());
  nb::class_<Retrieval>(module, "Retrieval")
      .def("rows", &Retrieval::rows)
      .def("time_range", &Retrieval::time_range)
      .def(
          "join",
          [](Retrieval& self, size_t part, const io::Dataset* history, bool is_delta, bool quiet) {
            Progress progress(quiet, check_interrupt);
            return to_text(self.join(part, history, is_delta, progress));
          },
          nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), WithoutGil())
      .def("stream",
           [](const std::shared_ptr<Retrieval>& self) { return export_stream(stream_rows(self)); })
      .def(
          "write",
          [](const Retrieval& self, const std::string& folder, std::string_view format,
             bool quiet) {
            Progress progress(quiet, check_interrupt);
            write_rows(self, io::Location(folder), format, progress);
          },
          WithoutGil());
}

}  // namespace

void bind_features(nb::module_& module) {
  bind_sets(module);
  bind_ingestion(module);
  bind_streams(module);
  bind_online(module);
  bind_retrieval(module);
}

}  // namespace tidemill::bindings
