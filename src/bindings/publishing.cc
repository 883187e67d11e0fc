#include "registry/publishing.h"

#include <nlohmann/json.hpp>

#include "bindings/bindings.h"
#include "dense/runtime.h"
#include "model/export.h"
#include "model/generation_writer.h"
#include "model/model_json.h"

namespace tidemill::bindings {
namespace {

using model::ExportOptions;
using model::to_text;
using registry::PublishOptions;
using registry::Store;

std::string export_model(const model::Predictor& predictor, const std::string& path,
                         const io::Dataset* sample, const ExportOptions& options, bool quiet) {
  Progress progress(quiet, check_interrupt);
  return to_text(model::export_model(trained(predictor), io::Location(path), sample, options,
                                     dense::compile, progress));
}

std::string publish(const std::string& url, const std::string& path, const io::Dataset* gate,
                    const PublishOptions& options, bool quiet) {
  Progress progress(quiet, check_interrupt);
  return to_text(registry::publish(*Store::open(url), io::Location(path), gate, options,
                                   dense::compile, progress));
}

}  // namespace

void bind_publishing(nb::module_& module) {
  nb::class_<ExportOptions, model::DataOptions>(module, "ExportOptions")
      .def(nb::init<>())
      .def_rw("bits", &ExportOptions::bits)
      .def_rw("version", &ExportOptions::version)
      .def_rw("tolerance", &ExportOptions::tolerance);
  nb::class_<PublishOptions, model::DataOptions>(module, "PublishOptions")
      .def(nb::init<>())
      .def_rw("name", &PublishOptions::name)
      .def_rw("version", &PublishOptions::version)
      .def_rw("checksum", &PublishOptions::checksum)
      .def_rw("force", &PublishOptions::force)
      .def_rw("keep", &PublishOptions::keep)
      .def_rw("gate_metric", &PublishOptions::gate_metric)
      .def_rw("gate_tolerance", &PublishOptions::gate_tolerance);

  module.def("locate_dense_runtime", &dense::locate);
  module.def("default_registry", [] { return registry::default_registry(); });
  module.def("check_version", [](const std::string& version) { model::check_version(version); });
  module.def(
      "check_export_destination",
      [](const std::string& path) {
        model::check_destination(io::Location(path), model::Format::kExport);
      },
      WithoutGil());
  module.def("export", &export_model, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(),
             WithoutGil());
  module.def("publish", &publish, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(),
             WithoutGil());
  module.def(
      "rollback",
      [](const std::string& url, const std::string& name, const std::optional<std::string>& version,
         bool force) {
        return to_text(registry::rollback(*Store::open(url), name, version, force));
      },
      nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), WithoutGil());
  module.def(
      "release",
      [](const std::string& url, const std::string& name) {
        return to_text(registry::release(*Store::open(url), name));
      },
      WithoutGil());
  module.def(
      "versions",
      [](const std::string& url, const std::optional<std::string>& name) {
        return to_text(registry::versions(*Store::open(url), name));
      },
      nb::arg(), nb::arg().none(), WithoutGil());
}

}  // namespace tidemill::bindings
