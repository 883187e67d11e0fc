#include <arrow/record_batch.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string_view.h>

#include <nlohmann/json.hpp>

#include "base/arrow_status.h"
#include "base/environment.h"
#include "base/units.h"
#include "bindings/arrow_capsules.h"
#include "features/dead_letters.h"
#include "features/history.h"
#include "features/ingestion.h"
#include "features/label.h"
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
      .def_ro("name", &FeatureSet::name)
      .def("offered",
           [](const FeatureSet& self) {
             std::vector<std::pair<std::string, std::string>> types;
             types.reserve(self.offered.size());
             for (const Field& field : self.offered) {
               types.emplace_back(field.name, field.type.name());
             }
             return types;
           })
      .def("columns", [](const FeatureSet& self) { return History(self).columns(); })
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
      .def("__init__",
           [](Plan* self, const std::vector<std::string>& features, bool full_names,
              const std::map<std::string, FeatureSet>& sets) {
             new (self) Plan(features, full_names, [&](const std::string& name) {
               return std::make_shared<FeatureSet>(sets.at(name));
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
  bind_retrieval(module);
}

}  // namespace tidemill::bindings
