// Prints the median microseconds that OpenVINO takes for an ONNX file and a number of rows, on one
// thread, with its inputs already in place.
#include <algorithm>
#include <chrono>
#include <iostream>
#include <openvino/runtime/core.hpp>

int main(int /*argc*/, char** argv) {
  ov::Core core;
  ov::CompiledModel model =
      core.compile_model(argv[1], "CPU", ov::hint::inference_precision(ov::element::f32),
                         ov::num_streams(1), ov::inference_num_threads(1));
  ov::InferRequest request = model.create_infer_request();
  for (const auto& port : model.inputs()) {
    const auto width = static_cast<size_t>(port.get_partial_shape()[1].get_length());
    ov::Tensor input(ov::element::f32, {std::stoul(argv[2]), width});
    std::fill_n(input.data<float>(), input.get_size(), 0.01F);
    request.set_tensor(port, input);
  }
  std::vector<double> times(2000);
  for (double& time : times) {
    const auto began = std::chrono::steady_clock::now();
    request.infer();
    time = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - began).count();
  }
  std::ranges::sort(times);
  std::cout << times[times.size() / 2] << '\n';
}
