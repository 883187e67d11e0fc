#include <nanobind/stl/map.h>

#include "bindings/bindings.h"
#include "model/evaluate.h"
#include "model/train_options.h"

namespace tidemill::bindings {

using model::DataOptions;
using model::EvaluateOptions;
using model::TrainOptions;

void bind_options(nb::module_& module) {
  nb::class_<model::SchemaText>(module, "SchemaText")
      .def(nb::init<std::optional<std::string>, std::optional<std::vector<std::string>>>(),
           nb::arg("path") = nb::none(), nb::arg("lines") = nb::none());
  nb::class_<DataOptions>(module, "DataOptions")
      .def(nb::init<>())
      .def_rw("header", &DataOptions::header)
      .def_rw("column_names", &DataOptions::column_names)
      .def_rw("delimiter", &DataOptions::delimiter)
      .def_rw("quoting", &DataOptions::quoting)
      .def_rw("threads", &DataOptions::threads);
  nb::class_<EvaluateOptions, DataOptions>(module, "EvaluateOptions")
      .def(nb::init<>())
      .def_rw("label", &EvaluateOptions::label)
      .def_rw("weight", &EvaluateOptions::weight)
      .def_rw("by", &EvaluateOptions::by)
      .def_rw("group", &EvaluateOptions::group)
      .def_rw("sampled_at", &EvaluateOptions::sampled_at);
  nb::class_<TrainOptions, DataOptions>(module, "TrainOptions")
      .def(nb::init<>())
      .def_rw("from_", &TrainOptions::from)
      .def_rw("schedule", &TrainOptions::schedule)
      .def_rw("out", &TrainOptions::out)
      .def_rw("label", &TrainOptions::label)
      .def_rw("label_index", &TrainOptions::label_index)
      .def_rw("weight", &TrainOptions::weight)
      .def_rw("combine_schema", &TrainOptions::combine_schema)
      .def_rw("numeric", &TrainOptions::numeric)
      .def_rw("categorical", &TrainOptions::categorical)
      .def_rw("ignore", &TrainOptions::ignore)
      .def_rw("model", &TrainOptions::model)
      .def_rw("factors", &TrainOptions::factors)
      .def_rw("updater", &TrainOptions::updater)
      .def_rw("factor_updater", &TrainOptions::factor_updater)
      .def_rw("seed", &TrainOptions::seed)
      .def_rw("epochs", &TrainOptions::epochs)
      .def_rw("batch_size", &TrainOptions::batch_size)
      .def_rw("shuffle", &TrainOptions::shuffle)
      .def_rw("patience", &TrainOptions::patience)
      .def_rw("validation_metric", &TrainOptions::validation_metric)
      .def_rw("report_interval", &TrainOptions::report_interval)
      .def_rw("hidden_units", &TrainOptions::hidden_units)
      .def_rw("user_features", &TrainOptions::user_features)
      .def_rw("dense_updater", &TrainOptions::dense_updater)
      .def_rw("device", &TrainOptions::device)
      .def_rw("negative_rate", &TrainOptions::negative_rate)
      .def_rw("sampled_at", &TrainOptions::sampled_at)
      .def_rw("min_count", &TrainOptions::min_count)
      .def_rw("max_feature_age", &TrainOptions::max_feature_age)
      .def_rw("max_memory", &TrainOptions::max_memory);
}

}  // namespace tidemill::bindings
