#include <cstring>

#include "sparse/table_bytes.h"
#include "support/fuzzing.h"

void tidemill::fuzz(const std::string& input) {
  may_refuse([&] {
    // A header that fits, so that the rest is reached.
    sparse::Table table(2, 1);
    std::vector<uint8_t> bytes = sparse::table_to_bytes(table);
    bytes.resize(4 * sizeof(uint64_t));
    bytes.insert(bytes.end(), input.begin(), input.end());
    sparse::table_from_bytes(std::as_bytes(std::span(bytes)), table);
    require(sparse::table_to_bytes(table).size() == bytes.size());
  });
  if (input.size() < 2) return;
  const sparse::Space::Counts counts{static_cast<uint8_t>(input[0]) % 8U,
                                     static_cast<uint8_t>(input[1]) % 8U};
  std::string_view rest = std::string_view(input).substr(2);
  sparse::Space space(3);
  const bool restored = space.restore(counts, [&](std::span<std::byte> part) {
    if (part.size() > rest.size()) fail("it ends early");
    std::memcpy(part.data(), rest.data(), part.size());
    rest.remove_prefix(part.size());
  });
  if (!restored) return;
  require(space.counts().keys == counts.keys && space.counts().waiting == counts.waiting);
  const uint64_t removed = space.remove_below(uint64_t{1} << 62);
  require(removed + space.counts().keys == counts.keys);
  space.store([](std::span<const std::byte>) {});
}
