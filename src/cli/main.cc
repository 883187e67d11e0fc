#include <cstdlib>
#include <filesystem>

#include "base/environment.h"
#include "cli/command_line.h"
#include "cli/python_command.h"
#include "dense/runtime.h"
#include "io/object_stores.h"

namespace tidemill::cli {
namespace {

// Networks need PyTorch. A command that meets one starts again in the Python that the launcher ran
// in, where the extension runs this same command line.
class HandOver final : public model::NetworkMaker {
 public:
  explicit HandOver(std::vector<std::string> arguments) : arguments_(std::move(arguments)) {}

  std::shared_ptr<model::Network> given() override { return nullptr; }

  void start() override { run_in_python("tidemill.training.command", arguments_); }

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
