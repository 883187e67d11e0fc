#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/descriptor.h"

namespace tidemill {

// Records dealt into parts: in memory up to a limit, and past it in a temporary file. All adding
// comes before all reading, and either may be done on many threads.
class Spill {
 public:
  explicit Spill(size_t parts, size_t most_held = 16 << 20)
      : parts_(parts), most_held_(most_held) {}

  size_t size() const { return parts_.size(); }
  bool is_empty(size_t part) const {
    return parts_[part].held.empty() && parts_[part].written.empty();
  }

  // One text for each part, of whole records.
  void add(const std::vector<std::string>& records);
  // Calls `each` with whole records, in the order of their adding.
  void read(size_t part, const std::function<void(std::string_view records)>& each) const;

 private:
  struct Extent {
    size_t offset;
    size_t size;
  };
  struct Part {
    std::vector<Extent> written;
    std::string held;
  };

  std::vector<Part> parts_;
  size_t most_held_;
  size_t held_ = 0;
  std::mutex mutex_;
  std::unique_ptr<Descriptor> file_;
  size_t file_size_ = 0;
};

}  // namespace tidemill
