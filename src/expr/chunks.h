#pragma once

#include <arrow/chunked_array.h>

#include <vector>

#include "expr/arrays.h"

namespace tidemill::expr {

// Reads any row of a column of fixed width, without joining its chunks. The column must outlive it.
template <class Word>
class Chunks {
 public:
  explicit Chunks(const arrow::ChunkedArray& column) {
    size_t first = 0;
    for (const Array& chunk : column.chunks()) {
      const size_t end = first + chunk->length();
      while (starts_.size() << kStepBits < end) starts_.push_back(chunks_.size());
      chunks_.push_back({chunk->data()->GetValues<Word>(1), first, end, Presence(*chunk)});
      first = end;
    }
  }

  // Null if the row is.
  const Word* at(size_t row) const {
    const Chunk* chunk = &chunks_[starts_[row >> kStepBits]];
    while (row >= chunk->end) ++chunk;
    return chunk->presence.has(row - chunk->first) ? chunk->values + (row - chunk->first) : nullptr;
  }

 private:
  static constexpr int kStepBits = 10;

  struct Chunk {
    const Word* values;
    size_t first;
    size_t end;
    Presence presence;
  };

  std::vector<Chunk> chunks_;
  // For each step of rows, the chunk in which it starts.
  std::vector<uint32_t> starts_;
};

}  // namespace tidemill::expr
