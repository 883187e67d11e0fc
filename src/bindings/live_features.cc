#include <arrow/record_batch.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>

#include <nlohmann/json.hpp>

#include "bindings/arrow_capsules.h"
#include "features/ingestion.h"
#include "features/kafka_messages.h"
#include "features/online_writer.h"
#include "features/push_log.h"
#include "model/model_json.h"

namespace tidemill::bindings {
namespace {

using namespace features;
using model::to_text;

void bind_streams(nb::module_& module) {
  nb::class_<Messages>(module, "Messages")
      .def_ro("caught_up", &Messages::caught_up)
      .def("least_arrival_number",
           [](const Messages& self) {
             int64_t least = INT64_MAX;
             for (const Messages::Message& each : self.list) {
               least = std::min(least, each.arrival_number);
             }
             return least;
           })
      .def("lanes",
           [](const Messages& self) {
             std::vector<std::pair<std::string, int64_t>> lanes;
             lanes.reserve(self.lanes.size());
             for (const Messages::Lane& lane : self.lanes) {
               lanes.emplace_back(lane.name, lane.through);
             }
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
  module.def("kafka_partitions", &kafka_partitions, WithoutGil());
  module.def("kafka_lane", &kafka_lane);
  module.def("kafka_messages", [](const std::string& topic, nb::handle table) {
    const auto rows = import_rows(table);
    const nb::gil_scoped_release released;
    KafkaMessages gathered(topic);
    while (const auto batch = unwrap(rows->Next(), topic)) gathered.add(*batch);
    return std::move(gathered.messages);
  });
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
    return items;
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
          "ping",
          [](Online& self) {
            std::array fetches = {OnlineStore::Fetch{"ping", {"ping"}}};
            self.store->fetch(fetches);
          },
          WithoutGil())
      .def(
          "remove",
          [](Online& self, const FeatureSet& set) {
            self.store->replace(set.full_name(), [](const OnlineStore::Put& /*put*/) {});
          },
          WithoutGil());
}

}  // namespace

void bind_live_features(nb::module_& module) {
  bind_streams(module);
  bind_online(module);
}

}  // namespace tidemill::bindings
