#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "base/environment.h"
#include "base/error.h"
#include "cli/command_line.h"
#include "dense/runtime.h"
#include "io/location.h"

namespace tidemill::cli {
namespace {

// Networks need PyTorch. A command that meets one starts again in the Python that the launcher ran
// in, where the extension runs this same command line.
class HandOver final : public model::NetworkMaker {
 public:
  explicit HandOver(std::vector<std::string> arguments) : arguments_(std::move(arguments)) {}

  std::shared_ptr<model::Network> given() override { return nullptr; }

  void start() override {
    const std::string python = environment("TIDEMILL_PYTHON").value_or("");
    if (python.empty()) fail("networks need Python: set TIDEMILL_PYTHON to the interpreter");
    // -P keeps the working directory, which holds data, off the module path.
    arguments_.insert(arguments_.begin(), {python, "-P", "-m", "tidemill.training.command"});
    std::vector<char*> words;
    words.reserve(arguments_.size() + 1);
    for (std::string& argument : arguments_) words.push_back(argument.data());
    words.push_back(nullptr);
    ::execv(python.c_str(), words.data());
    fail_system("run", python);
  }

  // start() comes before these, and does not return.
  std::shared_ptr<model::Network> create(const std::string& /*name*/,
                                         const sparse::Schema& /*schema*/,
                                         const model::TrainOptions& /*options*/) override {
    std::abort();
  }
  std::shared_ptr<model::Network> rebuild(const std::string& /*name*/,
                                          const std::string& /*recipe*/) override {
    std::abort();
  }
  std::shared_ptr<model::Network> vacate() override { std::abort(); }
  void change(const model::TrainOptions& /*options*/) override { std::abort(); }

 private:
  std::vector<std::string> arguments_;
};

// The executable is in the package's bin/. Without the launcher, OpenVINO is taken to be beside it.
void locate_dense_runtime() {
  std::error_code ignored;
  const auto package =
      std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path();
  dense::locate(package,
                environment("TIDEMILL_OPENVINO").value_or(package.parent_path() / "openvino"));
}

}  // namespace
}  // namespace tidemill::cli

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  tidemill::cli::locate_dense_runtime();
  tidemill::cli::HandOver maker(arguments);
  const int status = tidemill::cli::run_command_line(arguments, maker);
  tidemill::io::close_object_stores();
  return status;
}
