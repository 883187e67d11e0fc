#include "base/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/units.h"

namespace tidemill {
namespace {

// A closed or full standard error must not stop the job, so the result is dropped.
void show(std::string_view text) { std::ignore = std::fwrite(text.data(), 1, text.size(), stderr); }

size_t terminal_width() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress(bool quiet, std::function<void()> check_interrupt)
    : quiet_(quiet),
      terminal_(::isatty(STDERR_FILENO) != 0),
      check_interrupt_(std::move(check_interrupt)) {}

Progress::~Progress() { clear(); }

void Progress::start(std::string activity) {
  activity_ = std::move(activity);
  started_ = std::chrono::steady_clock::now();
  last_line_ = 0;
}

void Progress::update(uint64_t rows, std::optional<double> fraction, std::string_view detail) {
  if (check_interrupt_) check_interrupt_();
  if (quiet_) return;
  const double elapsed = seconds();
  const double done = std::clamp(fraction.value_or(0), 0.0, 1.0);
  std::string line = fmt::format(
      "{}{} rows  {:.0f}k rows/s  {}", fraction ? fmt::format("{:3.0f}%  ", 100 * done) : "",
      format_count(rows), static_cast<double>(rows) / elapsed / 1000, detail);
  if (terminal_) {
    const size_t width = terminal_width() - 1;
    if (fraction && width > line.size() + 6) {
      const size_t cells = std::min<size_t>(width - line.size() - 3, 30);
      const auto filled = static_cast<size_t>(done * static_cast<double>(cells));
      line = fmt::format("[{:<{}}] {}", std::string(filled, '#'), cells, line);
    }
    show(fmt::format("\r{}\033[K", line.substr(0, width)));
    bar_shown_ = true;
  } else if (elapsed >= last_line_ + 10) {
    last_line_ = elapsed;
    show(fmt::format("{}: {}\n", activity_, line));
  }
}

void Progress::note(std::string_view line) {
  clear();
  if (!quiet_) show(fmt::format("{}\n", line));
}

void Progress::clear() {
  if (bar_shown_) show("\r\033[K");
  bar_shown_ = false;
}

double Progress::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count();
}

}  // namespace tidemill
