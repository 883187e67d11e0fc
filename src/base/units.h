#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tidemill {

// Bytes from "1500000", "512MB" or "1.5GiB". kB, MB, GB and TB are powers of 1000; K, M, G, T and
// KiB to TiB are powers of 1024.
uint64_t parse_size(std::string_view text);

std::string format_size(uint64_t bytes);   // 1.5 GB
std::string format_count(uint64_t count);  // 1,234,567

}  // namespace tidemill
