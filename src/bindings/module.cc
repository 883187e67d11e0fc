#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <nlohmann/json.hpp>

#include "base/arrow_status.h"
#include "model/checkpoint.h"
#include "model/predict.h"
#include "model/reports.h"
#include "model/train.h"

namespace tidemill {
namespace {

namespace nb = nanobind;
using model::DataOptions;
using model::EvaluateOptions;
using model::Model;
using model::TrainOptions;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
using Scores = nb::ndarray<nb::numpy, float, nb::ndim<1>>;

// Lets Ctrl-C stop a job, which otherwise runs without Python.
Progress interruptible(bool quiet) {
  return Progress(quiet, [] {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  });
}

// The dataset keeps `table` alive through keep_alive, so it holds no reference of its own.
io::Dataset table_dataset(nb::handle table, bool repeatable) {
  return io::arrow_dataset(
      [table] {
        const nb::gil_scoped_acquire gil;
        const auto capsule = nb::cast<nb::capsule>(table.attr("__arrow_c_stream__")());
        auto* const stream = static_cast<ArrowArrayStream*>(capsule.data("arrow_array_stream"));
        return unwrap(arrow::ImportRecordBatchReader(stream), "the table");
      },
      repeatable);
}

Scores predict(const Model& model, const io::Dataset& data, const DataOptions& options,
               bool quiet) {
  auto scores = std::make_unique<std::vector<float>>();
  {
    const nb::gil_scoped_release released;
    Progress progress = interruptible(quiet);
    *scores = model::predict(model, data, options, progress);
  }
  const nb::capsule owner(
      scores.get(), [](void* owned) noexcept { delete static_cast<std::vector<float>*>(owned); });
  std::vector<float>& values = *scores.release();
  return Scores(values.data(), {values.size()}, owner);
}

std::string evaluate(const Model& model, const io::Dataset& data, const EvaluateOptions& options,
                     const Model* baseline, bool quiet) {
  Progress progress = interruptible(quiet);
  const model::Evaluation result = model::evaluate(model, baseline, data, options, progress);
  return model::to_text(model::evaluation_report(result, model));
}

std::pair<std::unique_ptr<Model>, std::string> train(const io::Dataset& data,
                                                     const TrainOptions& options,
                                                     const io::Dataset* test, bool quiet) {
  Progress progress = interruptible(quiet);
  std::unique_ptr<Model> trained = model::train(data, options, progress, test);
  model::Json report = model::last_run_report(*trained);
  if (test != nullptr) report["test"] = model::test_report(*trained, *test, options, progress);
  return {std::move(trained), model::to_text(report)};
}

void save(Model& model, const std::string& path) {
  // The GIL guards the member.
  std::optional<model::Ancestor> ancestor = model.ancestor;
  {
    const nb::gil_scoped_release released;
    ancestor = model::save_checkpoint(model, ancestor, io::Location(path));
  }
  model.ancestor = std::move(ancestor);
}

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
      .def_rw("out", &TrainOptions::out)
      .def_rw("label", &TrainOptions::label)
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
      .def_rw("negative_rate", &TrainOptions::negative_rate)
      .def_rw("sampled_at", &TrainOptions::sampled_at)
      .def_rw("min_count", &TrainOptions::min_count)
      .def_rw("max_feature_age", &TrainOptions::max_feature_age)
      .def_rw("max_memory", &TrainOptions::max_memory);
}

void bind(nb::module_& module) {
  const nb::exception<Error> error(module, "Error");
  error.attr("__module__") = "tidemill";
  // A message may quote bytes that are not UTF-8.
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& failure) {
          const nb::object message = nb::bytes(failure.what()).attr("decode")("utf-8", "replace");
          PyErr_SetObject(static_cast<PyObject*>(type), message.ptr());
        }
      },
      error.ptr());
  bind_options(module);
  nb::class_<io::Dataset>(module, "Dataset")
      .def_static("from_files", &io::file_dataset, WithoutGil())
      .def_static("from_table", &table_dataset, nb::keep_alive<0, 1>());
  nb::class_<Model>(module, "Model")
      .def("predict", &predict)
      .def("evaluate", &evaluate, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), WithoutGil())
      .def("inspect",
           [](const Model& self) { return model::to_text(model::inspection_report(self)); })
      .def("save", &save);
  module.def("train", &train, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), WithoutGil());
  module.def(
      "load",
      [](const std::string& path) { return model::load_checkpoint(io::Location(path)).model; },
      WithoutGil());
  module.def("close_object_stores", &io::close_object_stores);
}

}  // namespace
}  // namespace tidemill

NB_MODULE(_native, module) { tidemill::bind(module); }
