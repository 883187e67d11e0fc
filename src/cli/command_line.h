#pragma once

#include <string>
#include <vector>

#include "model/network_maker.h"

namespace tidemill::cli {

// Runs the command in `arguments`, which do not include the program's name, reports any failure,
// and returns the exit status.
int run_command_line(std::vector<std::string> arguments, model::NetworkMaker& maker);

}  // namespace tidemill::cli
