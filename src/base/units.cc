#include "base/units.h"

#include <array>
#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace tidemill {
namespace {

double unit_bytes(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t power = std::string_view("kmgt").find(unit.front());
  if (power == std::string_view::npos) return NAN;
  unit.remove_prefix(1);
  if (unit == "b") return std::pow(1000, power + 1);
  return unit.empty() || unit == "i" || unit == "ib" ? std::pow(1024, power + 1) : NAN;
}

}  // namespace

uint64_t parse_size(std::string_view text) {
  const std::string size = lower(trim(text));
  const size_t digits = std::min(size.find_first_not_of("0123456789."), size.size());
  const double bytes =
      parse_number(size.substr(0, digits)).value_or(NAN) * unit_bytes(trim(size.substr(digits)));
  if (!(bytes < 0x1p63)) fail("{} is not a size such as 512MB or 4GiB", quote(text));
  return static_cast<uint64_t>(bytes);
}

std::string format_size(uint64_t bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"kB", "MB", "GB", "TB"};
  double amount = static_cast<double>(bytes) / 1000;
  size_t unit = 0;
  for (; amount >= 1000 && unit + 1 < kUnits.size(); ++unit) amount /= 1000;
  return fmt::format("{:.1f} {}", amount, kUnits[unit]);
}

std::string format_count(uint64_t count) {
  if (count < 1000) return std::to_string(count);
  return fmt::format("{},{:03}", format_count(count / 1000), count % 1000);
}

}  // namespace tidemill
