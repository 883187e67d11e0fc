#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

namespace tidemill::emulator {

// A program and all that it starts. It ends with this object, and with the thread that made it.
class Process {
 public:
  // It runs in `folder`, and writes to the file `output`.
  Process(std::vector<std::string> command, std::vector<std::string> environment,
          const std::string& folder, const std::string& output);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  // Asks it to end. Once `grace` has passed, status() makes it.
  void stop(std::chrono::seconds grace);
  // Its exit status, or 128 plus the signal, once it has ended.
  std::optional<int> status() const;

 private:
  pid_t pid_;
  std::optional<std::chrono::steady_clock::time_point> deadline_;
};

}  // namespace tidemill::emulator
