#include <algorithm>
#include <cstring>

#include "sparse/frozen_table.h"
#include "support/fuzzing.h"

// Whatever a file holds, a look-up stays within it.
void tidemill::fuzz(const std::string& input) {
  if (input.empty()) return;
  const uint32_t keys = static_cast<uint8_t>(input[0]) % 48U;
  const auto coding = sparse::RowCoding::with_bits(input.size() % 2 == 0 ? 8 : 32, 1, 3);
  const auto bytes =
      std::make_shared<std::vector<std::byte>>(sparse::FrozenTable::stored_bytes(keys, coding));
  std::memcpy(bytes->data(), input.data(), std::min(input.size(), bytes->size()));
  sparse::FrozenTable table(1, coding);
  table.attach(0, keys, {bytes, bytes->data()});
  sparse::FeatureKeys asked{.keys = {0, 1ULL << 63, UINT64_MAX}};
  std::ranges::copy(table.keys(0), std::back_inserter(asked.keys));
  sparse::RowBatch found;
  std::ignore = table.find({1, {asked}}, found);
  std::array<float, 4> copy{};
  for (const float* const row : found[0].rows) {
    if (row != nullptr) std::memcpy(copy.data(), row, sizeof copy);
  }
  require(std::cmp_equal(found[0].unseen, std::ranges::count(found[0].rows, nullptr)));
}
