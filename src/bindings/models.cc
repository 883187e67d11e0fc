#include <arrow/record_batch.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "bindings/arrow_capsules.h"
#include "bindings/bindings.h"
#include "dense/runtime.h"
#include "model/checkpoint.h"
#include "model/load.h"
#include "model/predict.h"
#include "model/reports.h"
#include "model/train.h"

namespace tidemill::bindings {
namespace {

using model::DataOptions;
using model::Predictor;
using model::ScoredBatch;

// The dataset keeps `table` alive through keep_alive, so it holds no reference of its own.
io::Dataset table_dataset(nb::handle table, bool repeatable) {
  return io::arrow_dataset(
      [table] {
        const nb::gil_scoped_acquire gil;
        return import_rows(table);
      },
      repeatable);
}

nb::tuple export_scored(const ScoredBatch& batch, nb::handle /*requested_schema*/) {
  if (!batch.rows) fail("the rows were not kept");
  return export_rows(*batch.rows);
}

NumpyArray<float> predict(const Predictor& model, const io::Dataset& data,
                          const DataOptions& options, bool quiet) {
  std::vector<float> scores;
  {
    const nb::gil_scoped_release released;
    Progress progress(quiet, check_interrupt);
    scores = model::predict(model, data, options, progress);
  }
  return to_numpy(std::move(scores));
}

std::vector<ScoredBatch> transform(const Predictor& model, const io::Dataset& data,
                                   const DataOptions& options, bool with_rows, bool quiet) {
  Progress progress(quiet, check_interrupt);
  return model::transform(model, data, options, with_rows, progress);
}

std::string evaluate(const Predictor& model, const io::Dataset& data,
                     const model::EvaluateOptions& options, const Predictor* baseline, bool quiet) {
  Progress progress(quiet, check_interrupt);
  const model::Evaluation result = model::evaluate(model, baseline, data, options, progress);
  return model::to_text(model::evaluation_report(result, model));
}

std::pair<std::shared_ptr<Predictor>, std::string> train(const io::Dataset& data,
                                                         const io::Dataset* validation,
                                                         const io::Dataset* test,
                                                         const model::TrainOptions& options,
                                                         nb::handle hooks, bool quiet) {
  Progress progress(quiet, check_interrupt);
  std::shared_ptr<Predictor> result =
      model::train({data, validation, test}, options, *python_maker(hooks), progress);
  model::Json report = model::last_run_report(*result);
  if (test != nullptr) report["test"] = model::test_report(*result, *test, options, progress);
  return {std::move(result), model::to_text(report)};
}

std::shared_ptr<Predictor> load(const std::string& path, nb::handle hooks) {
  std::shared_ptr<Predictor> model =
      model::load_predictor(io::Location(path), 0, python_maker(hooks).get(), dense::compile);
  // Saving it over a later model is how one is rolled back.
  model->ancestor.reset();
  return model;
}

void save(Predictor& model, const std::string& path) {
  // The GIL guards the member.
  std::optional<model::Ancestor> ancestor = model.ancestor;
  {
    const nb::gil_scoped_release released;
    ancestor = model::save_checkpoint(trained(model), ancestor, io::Location(path));
  }
  model.ancestor = std::move(ancestor);
}

}  // namespace

const model::Model& trained(const Predictor& predictor) {
  const auto* const model = dynamic_cast<const model::Model*>(&predictor);
  if (model == nullptr) {
    fail("this is an export, which can only score; use the model that it was made from");
  }
  return *model;
}

void bind_models(nb::module_& module) {
  nb::class_<io::Dataset>(module, "Dataset")
      .def_ro("repeatable", &io::Dataset::repeatable)
      .def_ro("files", &io::Dataset::files)
      .def_static("from_files", &io::file_dataset, WithoutGil())
      .def_static("from_table", &table_dataset, nb::keep_alive<0, 1>());
  nb::class_<ScoredBatch>(module, "ScoredBatch")
      .def("scores", [](const ScoredBatch& self) { return to_numpy(self.scores); })
      .def("labels", [](const ScoredBatch& self) { return to_numpy(self.labels); })
      .def("__arrow_c_array__", &export_scored, nb::arg("requested_schema") = nb::none());
  nb::class_<Predictor>(module, "Model")
      .def_prop_ro("label", [](const Predictor& self) { return self.layout.label; })
      .def("predict", &predict)
      .def("transform", &transform, WithoutGil())
      .def("evaluate", &evaluate, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), WithoutGil())
      .def("inspect",
           [](const Predictor& self) { return model::to_text(model::inspection_report(self)); })
      .def("save", &save);
  module.def("train", &train, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg(),
             nb::arg(), WithoutGil());
  module.def(
      "inspect_checkpoint",
      [](const std::string& path) {
        return model::to_text(model::inspection_report(
            *model::load_checkpoint(io::Location(path), 0, nullptr, sparse::Shard::none())));
      },
      WithoutGil());
  module.def("load", &load, WithoutGil());
}

}  // namespace tidemill::bindings
