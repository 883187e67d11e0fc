#include <algorithm>
#include <openvino/op/constant.hpp>
#include <openvino/op/matmul.hpp>
#include <openvino/runtime/core.hpp>
#include <unordered_map>

#include "model/dense_graph.h"

namespace tidemill::dense {
namespace {

constexpr float kSpent = -0x1.5p100F;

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
    ov::Tensor output = request_.get_output_tensor();
    // With one stream, infer() swallows its exceptions, and would leave the last batch's scores.
    const std::span<float> made(output.data<float>(), output.get_size());
    if (made.empty() || made.front() == kSpent) throw std::runtime_error("OpenVINO gave no result");
    scores_.assign(made.begin(), made.end());
    std::ranges::fill(made, kSpent);
    return scores_;
  }

 private:
  std::unordered_map<std::string, ov::Output<const ov::Node>> ports_;
  ov::InferRequest request_;
  std::vector<float> scores_;
};

}  // namespace
}  // namespace tidemill::dense

// Makes oneDNN start, which is when it reads its settings.
extern "C" [[gnu::visibility("default")]] void tidemill_start_runtime() {
  constexpr size_t kSize = 128;
  const auto input = std::make_shared<ov::op::v0::Parameter>(ov::element::f32, ov::Shape{4, kSize});
  const auto weights = ov::op::v0::Constant::create(ov::element::f32, {kSize, kSize},
                                                    std::vector(kSize * kSize, 0.5F));
  const auto product = std::make_shared<ov::op::v0::MatMul>(input, weights);
  tidemill::dense::core().compile_model(
      std::make_shared<ov::Model>(product->outputs(), ov::ParameterVector{input}), "CPU",
      ov::inference_num_threads(1));
}

extern "C" [[gnu::visibility("default")]] tidemill::model::DenseGraph* tidemill_compile_graph(
    const char* onnx, size_t size) {
  return new tidemill::dense::OpenVinoGraph(std::string(onnx, size));
}
