#include <nlohmann/json.hpp>

#include "bindings/bindings.h"
#include "cluster/coordinator.h"
#include "cluster/roles.h"
#include "model/model_json.h"

namespace tidemill::bindings {
namespace {

using cluster::Coordinator;
using cluster::Keeper;
using cluster::Link;
using cluster::Server;

std::vector<model::Json> parsed(const std::vector<std::string>& reports) {
  std::vector<model::Json> all;
  all.reserve(reports.size());
  for (const std::string& report : reports) all.push_back(model::Json::parse(report));
  return all;
}

// Python cannot say when an object is freed, and this one holds the lock of a folder.
struct PythonCoordinator {
  std::unique_ptr<Coordinator> open;
};

void bind_coordinator(nb::module_& module) {
  nb::class_<PythonCoordinator>(module, "Coordinator")
      .def(
          "__init__",
          [](PythonCoordinator* self, io::Dataset sample, const model::TrainOptions& options,
             nb::handle hooks, bool quiet) {
            Progress progress(quiet, check_interrupt);
            sample.name = "the DataFrame";
            new (self) PythonCoordinator{
                std::make_unique<Coordinator>(sample, options, *python_maker(hooks), progress)};
          },
          WithoutGil())
      .def("plan", [](const PythonCoordinator& self) { return self.open->plan().text(); })
      .def("columns", [](const PythonCoordinator& self) { return self.open->columns(); })
      .def(
          "finish",
          [](PythonCoordinator& self, const std::vector<std::string>& workers,
             const std::vector<std::string>& servers, bool quiet) {
            Progress progress(quiet, check_interrupt);
            return model::to_text(self.open->finish(parsed(workers), parsed(servers), progress));
          },
          WithoutGil())
      .def("close", [](PythonCoordinator& self) { self.open.reset(); }, WithoutGil());
}

void bind_servers(nb::module_& module) {
  nb::class_<Server>(module, "ParameterServer")
      .def(nb::init<std::string, std::string, uint32_t>())
      .def("address", &Server::address);
  nb::class_<Keeper>(module, "Keeper")
      .def_static(
          "for_training",
          [](const std::string& plan, uint32_t index, uint32_t count, int threads) {
            return Keeper(cluster::Plan::parse(plan), {index, count}, threads);
          },
          WithoutGil())
      .def_static(
          "for_scoring",
          [](const std::string& folder, const std::string& generation, uint32_t index,
             uint32_t count, int threads) {
            return Keeper(io::Location(folder), generation, {index, count}, threads);
          },
          WithoutGil())
      .def(
          "serve", [](Keeper& self, Server& server) { self.serve(server); }, WithoutGil())
      .def(
          "train", [](Keeper& self, Server& server) { return model::to_text(self.train(server)); },
          WithoutGil());
}

void bind_workers(nb::module_& module) {
  nb::class_<Link>(module, "Link")
      .def(nb::init<std::vector<std::string>, std::string, uint32_t, uint32_t>(), WithoutGil())
      .def("leave", &Link::leave, WithoutGil())
      .def("attach", [](const std::shared_ptr<Link>& self, model::Predictor& model) {
        cluster::attach(dynamic_cast<model::Model&>(model), self);
      });
  module.def(
      "train_share",
      [](const std::string& plan, const std::shared_ptr<Link>& link, const io::Dataset* rows,
         nb::handle hooks, int threads, bool quiet) {
        Progress progress(quiet, check_interrupt);
        return model::to_text(cluster::train_share(cluster::Plan::parse(plan), link, rows,
                                                   *python_maker(hooks), threads, progress));
      },
      nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), WithoutGil());
}

}  // namespace

void bind_cluster(nb::module_& module) {
  const nb::exception<cluster::PeerLost> lost(module, "PeerLost", module.attr("Error"));
  bind_coordinator(module);
  bind_servers(module);
  bind_workers(module);
  module.def(
      "stored_generation",
      [](const std::string& folder) {
        const model::Generation generation{io::Location(folder)};
        return std::tuple(generation.name(), generation.bytes(),
                          generation.format() == model::Format::kExport);
      },
      WithoutGil());
  module.def(
      "load_hollow",
      [](const std::string& folder, const std::string& generation,
         nb::handle hooks) -> std::shared_ptr<model::Predictor> {
        return cluster::load_generation(io::Location(folder), generation, python_maker(hooks).get(),
                                        sparse::Shard::none(), 0);
      },
      WithoutGil());
}

}  // namespace tidemill::bindings
