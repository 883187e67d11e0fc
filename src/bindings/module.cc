#include "base/error.h"
#include "bindings/bindings.h"
#include "cli/command_line.h"
#include "io/object_stores.h"

namespace tidemill::bindings {
namespace {

void bind_error(nb::module_& module) {
  const nb::exception<Error> error(module, "Error");
  error.attr("__module__") = "tidemill";
  // A message may quote bytes that are not UTF-8.
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& failure) {
          const nb::object message = nb::bytes(failure.what()).attr("decode")("utf-8", "replace");
          PyErr_SetObject(static_cast<PyObject*>(type), message.ptr());
        }
      },
      error.ptr());
}

}  // namespace

void check_interrupt() {
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace tidemill::bindings

NB_MODULE(_native, module) {
  using namespace tidemill;
  using namespace tidemill::bindings;
  // Modules and models often live as long as the interpreter.
  nb::set_leak_warnings(false);
  bind_error(module);
  bind_options(module);
  bind_models(module);
  bind_operators(module);
  bind_networks(module);
  bind_cluster(module);
  bind_publishing(module);
  bind_expressions(module);
  bind_files(module);
  bind_events(module);
  bind_features(module);
  bind_live_features(module);
  bind_shared_retrieval(module);
  module.def("close_object_stores", &io::close_object_stores);
  module.def("run_command_line", [](const std::vector<nb::bytes>& words, nb::handle hooks) {
    std::vector<std::string> arguments;
    arguments.reserve(words.size());
    for (const nb::bytes& word : words) arguments.emplace_back(word.c_str());
    const nb::gil_scoped_release released;
    return cli::run_command_line(std::move(arguments), *python_maker(hooks));
  });
}
