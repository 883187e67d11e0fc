#include "cli/python_command.h"

#include <unistd.h>

#include "base/environment.h"
#include "base/error.h"

namespace tidemill::cli {

void run_in_python(const std::string& module, std::vector<std::string> arguments) {
  const std::string python = environment("TIDEMILL_PYTHON").value_or("");
  if (python.empty()) fail("this needs Python: set TIDEMILL_PYTHON to the interpreter");
  // -P keeps the working directory, which holds data, off the module path.
  arguments.insert(arguments.begin(), {python, "-P", "-m", module});
  std::vector<char*> words;
  words.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) words.push_back(argument.data());
  words.push_back(nullptr);
  ::execv(python.c_str(), words.data());
  fail_system("run", python);
}

}  // namespace tidemill::cli
