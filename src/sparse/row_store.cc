#include "sparse/row_store.h"

#include <algorithm>

namespace tidemill::sparse {

// Only where the unused end of a huge page is small beside the rows before it.
bool RowStore::is_huge(unsigned chunk) const {
  return chunk > kFirstChunk && chunk_bytes(chunk) >= 4 * Pages::kHugeSize;
}

size_t RowStore::bytes_for(size_t rows) const {
  const unsigned last = top_bit(static_cast<uint32_t>(rows));
  const size_t before = (first_of(last) - 1) * row_bytes_;
  return before +
         round_up(rows * row_bytes_ - before, is_huge(last) ? Pages::kHugeSize : Pages::kSize);
}

void RowStore::resize(uint32_t rows) {
  const auto chunks_end = [](uint32_t count) {
    return count == 0 ? kFirstChunk : top_bit(count) + 1;
  };
  const unsigned needed = chunks_end(rows);
  const unsigned had = chunks_end(size_);
  for (unsigned chunk = had; chunk < needed; ++chunk) {
    chunks_[chunk] = Pages(chunk_bytes(chunk), is_huge(chunk));
    origins_[chunk] =
        reinterpret_cast<uintptr_t>(chunks_[chunk].as<char>()) - first_of(chunk) * row_bytes_;
  }
  for (unsigned chunk = needed; chunk < had; ++chunk) chunks_[chunk] = Pages();
  if (rows < size_ && rows > 0) {
    chunks_[needed - 1].clear_from((rows + 1 - first_of(needed - 1)) * row_bytes_);
  }
  size_ = rows;
}

void RowStore::for_each_run(const std::function<void(std::span<float>)>& visit) const {
  // A run stays in the cache between being copied and being checksummed.
  const size_t longest = std::max<size_t>((256 << 10) / row_bytes_, 1);
  for (uint32_t number = 1; number <= size_;) {
    const size_t count =
        std::min({longest, end_of(top_bit(number)) - number, size_t{size_} + 1 - number});
    visit({row(number), count * row_bytes_ / sizeof(float)});
    number += count;
  }
}

}  // namespace tidemill::sparse
