#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sparse/table.h"

// A table as one piece of memory, for copying it and for PyTorch's state_dict().
namespace tidemill::sparse {

std::vector<uint8_t> table_to_bytes(const Table& table);
// Fills an empty table of the same shape, or fails.
void table_from_bytes(std::span<const std::byte> bytes, Table& table);

}  // namespace tidemill::sparse
