#include "sparse/table_bytes.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace tidemill::sparse {
namespace {

constexpr uint64_t kVersion = 1;

// The version, spaces, floats in a row, and clock.
using Header = std::array<uint64_t, 4>;

}  // namespace

std::vector<uint8_t> table_to_bytes(const Table& table) {
  table.require_rows();
  std::vector<uint8_t> bytes;
  bytes.reserve(sizeof(Header) + table.space_count() * sizeof(Space::Counts) +
                Space::stored_bytes(table.counts(), table.row_floats()));
  const auto write = [&](std::span<const std::byte> more) {
    const auto* const start = reinterpret_cast<const uint8_t*>(more.data());
    bytes.insert(bytes.end(), start, start + more.size());
  };
  const Header header = {kVersion, table.space_count(), table.row_floats(), table.clock()};
  write(std::as_bytes(std::span(header)));
  for (size_t space = 0; space < table.space_count(); ++space) {
    const Space::Counts counts = table.space(space).counts();
    write(std::as_bytes(std::span(&counts, 1)));
    table.space(space).store(write);
  }
  return bytes;
}

void table_from_bytes(std::span<const std::byte> bytes, Table& table) {
  const auto require = [](bool sensible) {
    if (!sensible) fail("the state of an embedding is damaged, or is that of another");
  };
  const auto read = [&](std::span<std::byte> into) {
    require(into.size() <= bytes.size());
    std::ranges::copy(bytes.first(into.size()), into.begin());
    bytes = bytes.subspan(into.size());
  };
  Header header{};
  read(std::as_writable_bytes(std::span(header)));
  require(header[0] == kVersion && header[1] == table.space_count() &&
          header[2] == table.row_floats());
  table.set_clock(static_cast<uint32_t>(header[3]));
  for (size_t space = 0; space < table.space_count(); ++space) {
    Space::Counts counts;
    read(std::as_writable_bytes(std::span(&counts, 1)));
    require(std::max(counts.keys, counts.waiting) <= bytes.size() &&
            Space::stored_bytes(counts, table.row_floats()) <= bytes.size() &&
            table.space(space).restore(counts, read));
  }
  require(bytes.empty());
}

}  // namespace tidemill::sparse
