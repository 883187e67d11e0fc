#pragma once

#include <string>
#include <vector>

namespace tidemill::cli {

// Replaces this process by the Python that the launcher ran in, running `module`.
[[noreturn]] void run_in_python(const std::string& module, std::vector<std::string> arguments);

}  // namespace tidemill::cli
