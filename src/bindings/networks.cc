#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "bindings/bindings.h"
#include "model/network.h"
#include "model/train_options.h"

namespace tidemill::bindings {
namespace {

using model::DenseTensor;
using model::Minibatch;
using model::Network;

// Runs `work` with the GIL. A tidemill.Error from Python goes on as the engine's own.
template <class Work>
auto in_python(Work work) {
  const nb::gil_scoped_acquire gil;
  try {
    return work();
  } catch (const nb::python_error& error) {
    if (!error.matches(nb::module_::import_("tidemill._native").attr("Error"))) throw;
    fail("{}", nb::str(error.value()).c_str());
  }
}

// `runner` is a tidemill.networks.runner.Runner.
class PythonLayers final : public model::DenseLayers {
 public:
  explicit PythonLayers(nb::object runner) : runner_(std::move(runner)) {}
  ~PythonLayers() override {
    const nb::gil_scoped_acquire gil;
    runner_.reset();
  }

  void score(const std::shared_ptr<Minibatch>& batch, int threads,
             std::span<float> probabilities) override {
    in_python([&] { copy(runner_.attr("score")(batch, threads), probabilities); });
  }
  std::vector<std::string> prepare(int threads, uint32_t batch_size) override {
    return in_python([&] {
      return nb::cast<std::vector<std::string>>(runner_.attr("prepare")(threads, batch_size));
    });
  }
  std::optional<Team> crowd() override {
    const int threads = in_python([&] { return nb::cast<int>(runner_.attr("busy_threads")()); });
    return threads >= available_cores() ? std::optional(borrowed_team()) : std::nullopt;
  }
  void forward(const std::shared_ptr<Minibatch>& batch, uint64_t seed,
               std::span<float> probabilities) override {
    in_python([&] { copy(runner_.attr("forward")(batch, seed), probabilities); });
  }
  double backward(double negative_rate, bool weighted) override {
    return in_python(
        [&] { return nb::cast<double>(runner_.attr("backward")(negative_rate, weighted)); });
  }
  std::vector<std::span<float>> weights() override {
    return in_python([&] {
      std::vector<std::span<float>> spans;
      for (const nb::handle tensor : runner_.attr("weights")()) {
        const auto array = nb::cast<Array<float>>(tensor, false);
        spans.emplace_back(array.data(), array.size());
      }
      return spans;
    });
  }
  void weights_changed() override {
    in_python([&] { runner_.attr("weights_changed")(); });
  }
  std::vector<DenseTensor> tensors() override {
    return in_python([&] { return nb::cast<std::vector<DenseTensor>>(runner_.attr("tensors")()); });
  }
  void require_fit(const std::vector<DenseTensor>& tensors) override {
    in_python([&] { runner_.attr("require_fit")(tensors); });
  }
  void set_tensors(const std::vector<DenseTensor>& tensors) override {
    in_python([&] { runner_.attr("set_tensors")(tensors); });
  }
  std::string recipe() override {
    return in_python([&] { return nb::cast<std::string>(runner_.attr("recipe")()); });
  }

  std::string to_onnx() override {
    return in_python([&] {
      const auto bytes = nb::cast<nb::bytes>(runner_.attr("to_onnx")());
      return std::string(bytes.c_str(), bytes.size());
    });
  }

 private:
  static void copy(nb::handle values, std::span<float> out) {
    const auto array = nb::cast<Array<const float>>(values);
    if (array.size() != out.size()) {
      fail("the module returned {} values for {} rows; it must return a probability for each row",
           array.size(), out.size());
    }
    std::copy_n(array.data(), out.size(), out.begin());
  }

  nb::object runner_;
};

class PythonMaker final : public model::NetworkMaker {
 public:
  explicit PythonMaker(nb::handle hooks) : hooks_(hooks) {}

  std::shared_ptr<Network> given() override { return network("given"); }
  void start() override {
    in_python([&] { hooks_.attr("start")(); });
  }
  std::shared_ptr<Network> create(const std::string& name, const sparse::Schema& schema,
                                  const model::TrainOptions& options) override {
    return network("create", name, to_list(schema.features), schema.numeric, options);
  }
  std::shared_ptr<Network> rebuild(const std::string& name, const std::string& recipe) override {
    return network("rebuild", name, recipe);
  }
  std::shared_ptr<Network> vacate() override { return network("vacate"); }
  void change(const model::TrainOptions& options) override {
    in_python([&] { hooks_.attr("change")(options); });
  }

 private:
  std::shared_ptr<Network> network(const char* hook, const auto&... arguments) {
    return in_python(
        [&] { return nb::cast<std::shared_ptr<Network>>(hooks_.attr(hook)(arguments...)); });
  }

  nb::handle hooks_;
};

}  // namespace

std::unique_ptr<model::NetworkMaker> python_maker(nb::handle hooks) {
  return std::make_unique<PythonMaker>(hooks);
}

void bind_networks(nb::module_& module) {
  nb::class_<DenseTensor>(module, "DenseTensor")
      .def(nb::new_([](std::string name, std::string type, std::vector<int64_t> shape,
                       std::string updater, const Array<const uint8_t>& bytes) {
        return DenseTensor{std::move(name), std::move(type), std::move(shape), std::move(updater),
                           std::string(bytes.data(), bytes.data() + bytes.size())};
      }))
      .def_ro("name", &DenseTensor::name)
      .def_ro("type", &DenseTensor::type)
      .def_ro("shape", &DenseTensor::shape)
      .def_ro("updater", &DenseTensor::updater)
      .def("bytes", [](const DenseTensor& self) {
        return to_numpy(std::vector<uint8_t>(self.bytes.begin(), self.bytes.end()));
      });
  nb::class_<Network, model::Predictor>(module, "Network")
      .def("__init__",
           [](Network* self, nb::object runner) {
             (new (self) Network())->dense = std::make_shared<PythonLayers>(std::move(runner));
           })
      .def_rw("name", &Network::name)
      .def("copy_history", &Network::copy_history)
      .def_ro("batch_size", &Network::batch_size)
      .def("assume_layout",
           [](Network& self, const model::TrainOptions& options) {
             self.layout = model::stated_layout(options.label.value_or(""), options);
           })
      .def("set_operators", &Network::set_operators);
}

}  // namespace tidemill::bindings
