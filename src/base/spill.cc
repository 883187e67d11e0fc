#include "base/spill.h"

#include <unistd.h>

#include "base/error.h"
#include "base/mapped_file.h"

namespace tidemill {

void Spill::add(const std::vector<std::string>& records) {
  const std::scoped_lock lock(mutex_);
  for (size_t part = 0; part < parts_.size(); ++part) {
    parts_[part].held += records[part];
    held_ += records[part].size();
  }
  if (held_ <= most_held_) return;
  if (!file_) file_ = nameless_file();
  for (Part& part : parts_) {
    if (part.held.empty()) continue;
    file_->write(part.held);
    part.written.push_back({file_size_, part.held.size()});
    file_size_ += part.held.size();
    std::string().swap(part.held);
  }
  held_ = 0;
}

void Spill::read(size_t part, const std::function<void(std::string_view)>& each) const {
  std::string records;
  for (const auto [offset, size] : parts_[part].written) {
    records.resize(size);
    if (::pread(file_->get(), records.data(), size, static_cast<off_t>(offset)) !=
        std::ssize(records)) {
      fail_system("read", file_->name());
    }
    each(records);
  }
  each(parts_[part].held);
}

}  // namespace tidemill
