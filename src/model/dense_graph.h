#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tidemill::model {

// What a graph gives for every row of a batch in which an index is out of range.
constexpr float kBadIndex = -1;

struct GraphInput {
  std::string name;
  // Of int64, or else of float.
  bool integers = false;
  std::vector<size_t> shape;
  void* data = nullptr;
};

// An export's dense layers, ready to run on the calling thread. Not thread-safe.
class DenseGraph {
 public:
  virtual ~DenseGraph() = default;
  virtual bool has_input(const std::string& name) const = 0;
  // Inputs that the graph lacks are passed over. The result is valid until the next call. Throws
  // std::exception.
  virtual std::span<const float> run(std::span<const GraphInput> inputs) = 0;
};

// The `dense` part has one. Thread-safe.
using GraphCompiler = std::unique_ptr<DenseGraph> (*)(std::string_view onnx);

}  // namespace tidemill::model
