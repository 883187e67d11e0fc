#include <openvino/runtime/core.hpp>
#include <unordered_map>

#include "model/dense_graph.h"

namespace tidemill::dense {
namespace {

ov::Core& core() {
  // Never destroyed: at exit, its plug-ins may be gone before it.
  static auto* const only = new ov::Core();
  return *only;
}

class OpenVinoGraph final : public model::DenseGraph {
 public:
  explicit OpenVinoGraph(const std::string& onnx) {
    // Left alone, it takes bf16 where the processor has that, and every core.
    ov::CompiledModel compiled = core().compile_model(
        onnx, ov::Tensor(), "CPU", ov::hint::execution_mode(ov::hint::ExecutionMode::ACCURACY),
        ov::hint::inference_precision(ov::element::f32), ov::num_streams(1),
        ov::inference_num_threads(1), ov::hint::enable_cpu_pinning(false));
    for (const ov::Output<const ov::Node>& port : compiled.inputs()) {
      for (const std::string& name : port.get_names()) ports_.emplace(name, port);
    }
    request_ = compiled.create_infer_request();
  }

  bool has_input(const std::string& name) const override { return ports_.contains(name); }

  std::span<const float> run(std::span<const model::GraphInput> inputs) override {
    for (const model::GraphInput& input : inputs) {
      const auto port = ports_.find(input.name);
      if (port == ports_.end()) continue;
      const ov::element::Type type = input.integers ? ov::element::i64 : ov::element::f32;
      request_.set_tensor(port->second, ov::Tensor(type, ov::Shape(input.shape), input.data));
    }
    request_.infer();
    const ov::Tensor output = request_.get_output_tensor();
    return {output.data<const float>(), output.get_size()};
  }

 private:
  std::unordered_map<std::string, ov::Output<const ov::Node>> ports_;
  ov::InferRequest request_;
};

}  // namespace
}  // namespace tidemill::dense

extern "C" [[gnu::visibility("default")]] tidemill::model::DenseGraph* tidemill_compile_graph(
    const char* onnx, size_t size) {
  return new tidemill::dense::OpenVinoGraph(std::string(onnx, size));
}
