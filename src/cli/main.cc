#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "cli/command_line.h"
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
    const char* const python = std::getenv("TIDEMILL_PYTHON");  // NOLINT(concurrency-mt-unsafe)
    if (python == nullptr) fail("networks need Python: set TIDEMILL_PYTHON to the interpreter");
    // -P keeps the working directory, which holds data, off the module path.
    arguments_.insert(arguments_.begin(), {python, "-P", "-m", "tidemill.training.command"});
    std::vector<char*> words;
    words.reserve(arguments_.size() + 1);
    for (std::string& argument : arguments_) words.push_back(argument.data());
    words.push_back(nullptr);
    ::execv(python, words.data());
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

}  // namespace
}  // namespace tidemill::cli

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  tidemill::cli::HandOver maker(arguments);
  const int status = tidemill::cli::run_command_line(arguments, maker);
  tidemill::io::close_object_stores();
  return status;
}
