#include "emulator/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/descriptor.h"
#include "base/error.h"

namespace tidemill::emulator {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Process::Process(std::vector<std::string> command, std::vector<std::string> environment,
                 const std::string& folder, const std::string& output) {
  const std::vector<char*> arguments = pointers_to(command);
  const std::vector<char*> variables = pointers_to(environment);
  const Descriptor nothing("/dev/null", O_RDONLY);
  // A job may print its secrets.
  const Descriptor log(output, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  pid_ = ::fork();
  if (pid_ < 0) fail_system("start", command[0]);
  if (pid_ > 0) {
    ::setpgid(pid_, pid_);
    return;
  }
  // Other threads held locks at the fork, so there are only system calls from here on.
  ::setpgid(0, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::dup2(nothing.get(), STDIN_FILENO);
  ::dup2(log.get(), STDOUT_FILENO);
  ::dup2(log.get(), STDERR_FILENO);
  ::closefrom(STDERR_FILENO + 1);
  if (::chdir(folder.c_str()) == 0) ::execve(arguments[0], arguments.data(), variables.data());
  ::_exit(127);
}

Process::~Process() {
  // Until it is waited for, no other process can take its number.
  ::kill(-pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

void Process::stop(std::chrono::seconds grace) {
  if (deadline_) return;
  deadline_ = std::chrono::steady_clock::now() + grace;
  ::kill(-pid_, SIGTERM);
}

std::optional<int> Process::status() const {
  if (deadline_ && std::chrono::steady_clock::now() > *deadline_) ::kill(-pid_, SIGKILL);
  siginfo_t ended = {};
  if (::waitid(P_PID, pid_, &ended, WEXITED | WNOHANG | WNOWAIT) != 0) return 127;
  if (ended.si_pid == 0) return std::nullopt;
  return ended.si_status + (ended.si_code == CLD_EXITED ? 0 : 128);
}

}  // namespace tidemill::emulator
