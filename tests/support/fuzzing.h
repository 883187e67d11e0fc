#pragma once

#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/record_batch.h>

#include <cstdint>
#include <cstdlib>
#include <string>

#include "base/error.h"
#include "io/source.h"
#include "io/text_blocks.h"

namespace tidemill {

// Each fuzzer defines this. It may throw Error, which is how bad input is refused.
void fuzz(const std::string& input);

inline void require(bool condition) {
  if (!condition) std::abort();
}

template <class Step>
void may_refuse(Step step) {
  try {
    step();
  } catch (const Error& error) {
    require(*error.what() != '\0');
  }
}

inline io::TextBlocks blocks_of(const std::string& input) {
  return {std::make_shared<arrow::io::BufferReader>(arrow::Buffer::FromString(input)), "input"};
}

inline void require_valid_batches(const std::unique_ptr<io::Source>& source) {
  if (!source) return;
  while (const io::Piece piece = source->next()) {
    const io::Batch batch = piece();
    require(batch.rows->ValidateFull().ok());
    require(batch.size() == 0 || !batch.where(batch.size() - 1).empty());
  }
}

}  // namespace tidemill

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tidemill::may_refuse([&] { tidemill::fuzz({reinterpret_cast<const char*>(data), size}); });
  return 0;
}
