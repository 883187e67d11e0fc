#pragma once

#include <arrow/array/array_base.h>
#include <arrow/buffer.h>
#include <arrow/util/bit_util.h>

#include <atomic>
#include <cmath>
#include <span>

#include "expr/types.h"

// Arrow's arrays as our own kernels read and write them.
namespace tidemill::expr {

// Rows are numbered with 32 bits, and this stands for no row.
constexpr uint32_t kNoRow = UINT32_MAX;
void check_row_count(uint64_t rows);

std::shared_ptr<arrow::Buffer> allocate(size_t bytes);

// Not initialised. Copies share the memory.
template <class T>
class Values {
 public:
  Values() = default;
  explicit Values(size_t size)
      : buffer_(allocate(size * sizeof(T))), data_(buffer_->mutable_data_as<T>()), size_(size) {}

  T* data() const { return data_; }
  size_t size() const { return size_; }
  T& operator[](size_t index) const { return data_[index]; }
  const std::shared_ptr<arrow::Buffer>& buffer() const { return buffer_; }
  Values part(size_t first, size_t count) const {
    Values some = *this;
    some.data_ += first;
    some.size_ = count;
    return some;
  }

 private:
  std::shared_ptr<arrow::Buffer> buffer_;
  T* data_ = nullptr;
  size_t size_ = 0;
};

// Which rows of an array have a value. The array must outlive it.
class Presence {
 public:
  explicit Presence(const arrow::Array& array)
      : bits_(array.null_count() > 0 ? array.null_bitmap_data() : nullptr),
        offset_(array.offset()) {}

  bool everywhere() const { return bits_ == nullptr; }
  bool has(size_t row) const {
    return bits_ == nullptr || arrow::bit_util::GetBit(bits_, offset_ + row);
  }

 private:
  const uint8_t* bits_;
  int64_t offset_;
};

// Reads an array of int64 or double, in which NaN is no value.
template <class T>
struct Numbers {
  explicit Numbers(const arrow::Array& array)
      : values(array.data()->GetValues<T>(1)), presence(array) {}

  bool has(size_t row) const { return presence.has(row) && !std::isnan(values[row]); }

  const T* values;
  Presence presence;
};

// A bitmap that starts full. Threads may clear any bits at once.
class Validity {
 public:
  explicit Validity(size_t rows);

  void clear(size_t row) const {
    std::atomic_ref(bits_[row / 8]).fetch_and(~(1U << row % 8), std::memory_order_relaxed);
  }
  uint8_t* data() const { return bits_.data(); }
  Array finish(const Type& type, size_t rows, arrow::BufferVector others) const;

 private:
  Values<uint8_t> bits_;
};

// An array that threads fill in any order.
template <class T>
class Result {
 public:
  explicit Result(size_t rows) : values_(rows), validity_(rows) {}

  void set(size_t row, T value, bool present = true) const {
    if (present && !std::isnan(value)) [[likely]] {
      values_[row] = value;
    } else {
      values_[row] = std::numeric_limits<T>::quiet_NaN();
      validity_.clear(row);
    }
  }
  void prefetch(size_t row) const { __builtin_prefetch(&values_[row], 1); }
  Array finish(const Type& type) const {
    return validity_.finish(type, values_.size(), {values_.buffer()});
  }

 private:
  Values<T> values_;
  Validity validity_;
};

// Of uint32, null for kNoRow.
Array row_number_array(const Values<uint32_t>& rows);

// Some rows of a column as one array, of `type`.
Array read_rows(const Column& column, size_t first, size_t count, const Type& type);

}  // namespace tidemill::expr
