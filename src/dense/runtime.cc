#include "dense/runtime.h"

#include <dlfcn.h>

#include "base/error.h"
#include "base/text.h"

namespace tidemill::dense {
namespace {

using Entry = model::DenseGraph* (*)(const char* onnx, size_t size);

std::string tidemill_home;
std::string openvino_home;

void* open_library(const std::string& path) {
  void* const library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail("a network's export needs OpenVINO; reinstall Tidemill with its dependencies ({})",
         ::dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps one for each thread.
  }
  return library;
}

Entry load() {
  open_library(openvino_home + "/libs/" TIDEMILL_OPENVINO_LIBRARY);
  return reinterpret_cast<Entry>(
      ::dlsym(open_library(tidemill_home + "/libtidemill_openvino.so"), "tidemill_compile_graph"));
}

}  // namespace

void locate(std::string tidemill_folder, std::string openvino_folder) {
  tidemill_home = std::move(tidemill_folder);
  openvino_home = std::move(openvino_folder);
}

std::unique_ptr<model::DenseGraph> compile(std::string_view onnx) {
  static const Entry entry = load();
  try {
    return std::unique_ptr<model::DenseGraph>(entry(onnx.data(), onnx.size()));
  } catch (const std::exception& error) {
    // Its last line names the cause, and the others its own source files.
    fail("OpenVINO cannot run the dense layers: {}", last_line(error.what()));
  }
}

}  // namespace tidemill::dense
