#include "sparse/frozen_table.h"

#include <cmath>

#include "base/random.h"
#include "sparse/table.h"
#include "support/testing.h"

namespace tidemill::sparse {
namespace {

constexpr uint32_t kFloats = 6;

float weight_of(uint64_t key, size_t place) {
  return static_cast<float>(random_fraction(key, place) - 0.5) * static_cast<float>(1 + key % 100);
}

KeyBatch one_row_of(std::vector<uint64_t> keys) { return {1, {{.keys = std::move(keys)}}}; }

// Keeps floats 0, 2, 3 and 4 of each row.
FrozenTable frozen(const std::vector<uint64_t>& keys, uint32_t bits) {
  Table table(1, kFloats, [](uint64_t key, float* row) {
    for (size_t i = 0; i < kFloats; ++i) row[i] = weight_of(key, i);
  });
  RowBatch rows;
  std::ignore = table.find_or_add(one_row_of(keys), rows);
  const RowCoding coding = RowCoding::with_bits(bits, 1, 3);
  const auto bytes = std::make_shared<std::vector<std::byte>>();
  FrozenTable::store(table.space(0), std::array<uint32_t, 4>{0, 2, 3, 4}, coding,
                     [&](std::span<const std::byte> part) {
                       bytes->insert(bytes->end(), part.begin(), part.end());
                     });
  RC_ASSERT(bytes->size() == FrozenTable::stored_bytes(table.counts().keys, coding));
  FrozenTable result(1, coding);
  result.attach(0, table.counts().keys, {bytes, bytes->data()});
  return result;
}

// Spread out as hashes are, or crowded at either end of the range.
rc::Gen<std::vector<uint64_t>> some_keys() {
  const auto key = rc::gen::map(rc::gen::inRange<uint64_t>(0, 900), [](uint64_t number) {
    return number < 300   ? number
           : number < 600 ? UINT64_MAX - (number - 300)
                          : random_bits(0, number);
  });
  return rc::gen::scale(8, rc::gen::container<std::vector<uint64_t>>(key));
}

RC_GTEST_PROP(FrozenTable, HasTheRowsOfItsKeysAndNoOthers, (bool rounded)) {
  const std::vector<uint64_t> keys = *some_keys();
  const std::vector<uint64_t> asked = *some_keys();
  const FrozenTable table = frozen(keys, rounded ? 8 : 32);
  RowBatch found;
  std::ignore = table.find(one_row_of(asked), found);
  size_t unseen = 0;
  for (size_t i = 0; i < asked.size(); ++i) {
    const float* const row = found[0].rows[i];
    RC_ASSERT((row != nullptr) == (std::ranges::count(keys, asked[i]) > 0));
    if (row == nullptr) {
      ++unseen;
      continue;
    }
    RC_ASSERT(row[0] == weight_of(asked[i], 0));
    // Half a step of 1/127 of the largest.
    const float slack = rounded ? static_cast<float>(1 + asked[i] % 100) * 0.5F / 253 : 0;
    for (size_t j = 1; j < 4; ++j) {
      RC_ASSERT(std::abs(row[j] - weight_of(asked[i], j + 1)) <= slack);
    }
  }
  RC_ASSERT(found[0].unseen == unseen);
}

TEST(FrozenTable, DecodesARepeatedKeyOnce) {
  RowBatch found;
  std::ignore = frozen({5, 6}, 8).find(one_row_of(std::vector<uint64_t>(10'000, 5)), found);
  EXPECT_EQ(found[0].decoded.size(), 4);
}

TEST(RowCoding, KeepsZerosAndRefusesNaN) {
  const RowCoding coding = RowCoding::with_bits(8, 0, 2);
  std::vector<std::byte> bytes(coding.bytes());
  std::array<float, 2> row = {0, 1e-44F};
  coding.encode(row.data(), bytes.data());
  coding.decode(bytes.data(), row.data());
  EXPECT_THAT(row, testing::Each(0));
  row[1] = NAN;
  EXPECT_THAT([&] { coding.encode(row.data(), bytes.data()); }, fails_with("NaN"));
}

}  // namespace
}  // namespace tidemill::sparse
