#pragma once

#include <memory>
#include <string_view>

#include "io/location.h"

namespace tidemill::io {

// Bytes on their way to a Location. A file or object appears, or replaces the old one, only at
// commit(). Pipes, devices and standard output are written directly. Not thread-safe.
class Output {
 public:
  static std::unique_ptr<Output> open(const Location& location);

  virtual ~Output() = default;
  virtual void write(std::string_view bytes) = 0;
  virtual void commit() = 0;
};

void write_file(const Location& location, std::string_view bytes);

}  // namespace tidemill::io
