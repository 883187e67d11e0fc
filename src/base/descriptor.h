#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace tidemill {

// An open POSIX file. Errors name its path.
class Descriptor {
 public:
  Descriptor(const std::string& path, int flags, unsigned mode = 0666);
  // A duplicate of a standard stream.
  Descriptor(int stream, std::string name);
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int get() const { return fd_; }
  const std::string& name() const { return name_; }
  void rename_in_errors(std::string name) { name_ = std::move(name); }

  // Reads `size` bytes, or fewer at the end of the file.
  size_t read(void* into, size_t size) const;
  void write(std::string_view bytes) const;
  void sync() const;
  // Takes an exclusive lock, held until the file closes. Returns false if another holds it.
  bool try_lock() const;
  // Waits for the lock, and fails after `patience`.
  void lock(std::chrono::seconds patience) const;

 private:
  int fd_;
  std::string name_;
};

}  // namespace tidemill
