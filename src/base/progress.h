#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace tidemill {

// Tells the user how a job is going, on standard error: as a bar on a terminal, and otherwise as a
// line every ten seconds. Only the thread that started the job uses it.
class Progress {
 public:
  // `check_interrupt` is called at every update, and stops the job by throwing.
  explicit Progress(bool quiet = true, std::function<void()> check_interrupt = {});
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void start(std::string activity);
  void update(uint64_t rows, std::optional<double> fraction, std::string_view detail);
  // Prints a line that stays.
  void note(std::string_view line);
  void clear();

  double seconds() const;

 private:
  bool quiet_;
  bool terminal_;
  std::function<void()> check_interrupt_;
  std::string activity_;
  std::chrono::steady_clock::time_point started_;
  double last_line_ = 0;
  bool bar_shown_ = false;
};

}  // namespace tidemill
