#pragma once

#include <cstddef>

namespace tidemill::sparse {

// Zeroed memory straight from the kernel. It costs nothing until touched and can be handed back
// piece by piece, which the heap does not promise.
class Pages {
 public:
  static constexpr size_t kSize = 4 << 10;
  static constexpr size_t kHugeSize = 2 << 20;

  Pages() = default;
  // Huge pages make random access faster, but are resident 2 MiB at a time.
  Pages(size_t bytes, bool huge);
  Pages(Pages&& other) noexcept;
  Pages& operator=(Pages&& other) noexcept;
  ~Pages();

  template <class T>
  T* as() const {
    return static_cast<T*>(start_);
  }
  // Makes a range resident. A page that is read before it is written costs a second fault, which
  // interrupts every core.
  void populate(size_t from, size_t to) const;
  // Hands back the whole pages between two offsets. They read as zeros afterwards.
  void release(size_t from, size_t to) const;
  // Zeroes everything from an offset on, handing back what it can.
  void clear_from(size_t from) const;

 private:
  void* start_ = nullptr;
  size_t bytes_ = 0;
};

constexpr size_t round_up(size_t value, size_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

}  // namespace tidemill::sparse
