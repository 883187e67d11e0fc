#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "model/dense_graph.h"

namespace tidemill::dense {

// A front calls this first, with the folders of Tidemill's package and of OpenVINO's.
void locate(std::string tidemill_folder, std::string openvino_folder);

// The model::GraphCompiler. Its first call loads OpenVINO.
std::unique_ptr<model::DenseGraph> compile(std::string_view onnx);

}  // namespace tidemill::dense
