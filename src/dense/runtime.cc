#include "dense/runtime.h"

#include <dlfcn.h>

#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"

namespace tidemill::dense {
namespace {

using Entry = model::DenseGraph* (*)(const char* onnx, size_t size);

constexpr const char* kKernelCache = "ONEDNN_PRIMITIVE_CACHE_CAPACITY";

std::string tidemill_home;
std::string openvino_home;

void set_environment(const char* variable, const std::string& value) {
  ::setenv(variable, value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): see locate().
}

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
  void* const library = open_library(tidemill_home + "/libtidemill_openvino.so");
  // With oneDNN's cache of kernels, a graph that is prepared while another runs can get a kernel
  // for another layout of its weights, and read past them. PyTorch has its own oneDNN, which should
  // keep its cache, so the setting lasts only until OpenVINO's has read it.
  const std::string usual = environment(kKernelCache).value_or("");
  set_environment(kKernelCache, "0");
  reinterpret_cast<void (*)()>(::dlsym(library, "tidemill_start_runtime"))();
  set_environment(kKernelCache, usual);
  return reinterpret_cast<Entry>(::dlsym(library, "tidemill_compile_graph"));
}

}  // namespace

void locate(std::string tidemill_folder, std::string openvino_folder) {
  // Adding a variable is not safe once there are other threads, but changing one is.
  if (!environment(kKernelCache)) set_environment(kKernelCache, "1024");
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
