#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/descriptor.h"

namespace tidemill {

// A local file that takes its name only once it is complete and on disk. Until then its bytes are
// in ".NAME.RANDOM.partial" beside it, which the destructor removes.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

  // Whether `name` is what a killed writer of `final_name` leaves behind.
  static bool is_leftover(std::string_view name, std::string_view final_name);

 private:
  std::string path_;
  std::string partial_path_;
  Descriptor file_;
  int64_t written_ = 0;
  int64_t flushing_ = 0;
};

// Makes a folder and its missing parents, and syncs each new entry.
void make_folders(const std::string& path);

// Eight random hexadecimal digits, to keep apart the files of concurrent writers.
std::string random_suffix();

}  // namespace tidemill
