#include <arrow/record_batch.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/string_view.h>

#include <nlohmann/json.hpp>

#include "base/arrow_status.h"
#include "base/environment.h"
#include "base/units.h"
#include "bindings/arrow_capsules.h"
#include "features/ingestion.h"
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

void bind_sets(nb::module_& module) {
  nb::class_<FeatureSet>(module, "FeatureSet")
      .def("__init__",
           [](FeatureSet* self, const std::string& json) {
             new (self) FeatureSet(FeatureSet::from_json(Json::parse(json)));
           })
      .def("json", [](const FeatureSet& self) { return to_text(self.to_json()); })
      .def("no_rows", [](const FeatureSet& self) { return no_rows(table_schema(self)); });
  module.def("no_dead_letters", [] { return no_rows(dead_letter_schema()); });
  module.def("home_folder", &home_folder, nb::arg().none());
  module.def("parse_size", &parse_size);
  nb::class_<SetRegistry>(module, "SetRegistry")
      .def(nb::init<std::string, std::string>())
      .def("apply", &SetRegistry::apply, WithoutGil())
      .def("get", &SetRegistry::get)
      .def("names", &SetRegistry::names);
}

void bind_ingestion(nb::module_& module) {
  nb::class_<IngestOptions>(module, "IngestOptions")
      .def(nb::init<std::string, std::string, std::string, int64_t, bool>());
  module.def(
      "ingest",
      [](const FeatureSet& set, const io::Dataset& data, const IngestOptions& options, bool quiet) {
        Progress progress(quiet, check_interrupt);
        return to_text(ingest(set, data, options, progress));
      },
      WithoutGil());
}

void bind_retrieval(nb::module_& module) {
  nb::class_<RetrievalOptions>(module, "RetrievalOptions")
      .def(nb::init<std::string, bool, uint64_t, size_t>());
  nb::class_<Wanted>(module, "Wanted").def(nb::init<FeatureSet, decltype(Wanted::columns), bool>());
  module.def(
      "retrieval",
      [](const io::Dataset& entities, nb::handle if_empty, const RetrievalOptions& options,
         bool quiet) {
        auto schema = if_empty.is_none() ? nullptr : import_schema(if_empty);
        const nb::gil_scoped_release released;
        Progress progress(quiet, check_interrupt);
        return std::make_shared<Retrieval>(entities, schema, options, progress);
      },
      nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  nb::class_<Retrieval>(module, "Retrieval")
      .def("rows", &Retrieval::rows)
      .def("time_range", &Retrieval::time_range)
      .def(
          "join",
          [](Retrieval& self, const Wanted& wanted, const io::Dataset* history, bool quiet) {
            Progress progress(quiet, check_interrupt);
            return to_text(self.join(wanted, history, progress));
          },
          nb::arg(), nb::arg().none(), nb::arg(), WithoutGil())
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
  bind_retrieval(module);
}

}  // namespace tidemill::bindings
