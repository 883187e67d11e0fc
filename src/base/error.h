#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace tidemill {

// A failure whose message is complete enough to show to a user.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A fault in one row of a batch. The caller that knows the batch's origin adds the file and line.
class RowError : public Error {
 public:
  RowError(int64_t row, const std::string& message) : Error(message), row_(row) {}
  int64_t row() const { return row_; }

 private:
  int64_t row_;
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

// Returns the setting `name`, having checked its range.
uint32_t in_range(std::string_view name, int64_t value, uint32_t least, uint32_t most);

// Fails with "cannot ACTION SUBJECT: " and the text of errno.
[[noreturn]] void fail_system(std::string_view action, std::string_view subject);

}  // namespace tidemill
