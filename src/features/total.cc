#include "features/total.h"

#include <bit>
#include <cmath>

namespace tidemill::features {

void Total::add(double real, int sign) {
  // A sum of smaller ones cannot overflow.
  constexpr double kAsGoodAsInfinite = 0x1p960;
  count_ += sign;
  if (!(std::abs(real) < kAsGoodAsInfinite)) {
    infinities_[real > 0 ? 0 : 1] += sign;
    return;
  }
  double carried = real * sign;
  size_t kept = 0;
  for (const double part : parts_) {
    const double sum = carried + part;
    const double taken = sum - carried;
    const double lost = (carried - (sum - taken)) + (part - taken);
    if (lost != 0) parts_[kept++] = lost;
    carried = sum;
  }
  parts_.resize(kept);
  if (carried != 0) parts_.push_back(carried);
}

double Total::real() const {
  if (infinities_[0] > 0) return infinities_[1] > 0 ? NAN : INFINITY;
  if (infinities_[1] > 0) return -INFINITY;
  if (parts_.empty()) return static_cast<double>(integers_);
  double sum = 0;
  double lost = 0;
  size_t left = parts_.size();
  while (left > 0 && lost == 0) {
    const double before = sum;
    sum += parts_[--left];
    lost = parts_[left] - (sum - before);
  }
  // If that was a tie, the smaller parts break it.
  const bool leans_away = left > 0 && (lost < 0) == (parts_[left - 1] < 0);
  return leans_away && (sum + 2 * lost) - sum == 2 * lost ? sum + 2 * lost : sum;
}

void Total::put(std::string& bytes) const {
  for (const int64_t number :
       {count_, static_cast<int64_t>(integers_ >> 64), static_cast<int64_t>(integers_),
        infinities_[0], infinities_[1], std::ssize(parts_)}) {
    put_number(bytes, number);
  }
  for (const double part : parts_) put_number(bytes, std::bit_cast<int64_t>(part));
}

void Total::read(events::RecordReader& reader) {
  count_ = reader.number();
  integers_ = __int128_t{reader.number()} << 64;
  integers_ |= static_cast<uint64_t>(reader.number());
  for (int64_t& infinities : infinities_) infinities = reader.number();
  parts_.clear();
  for (int64_t left = reader.number(); left > 0; --left) {
    parts_.push_back(std::bit_cast<double>(reader.number()));
  }
}

}  // namespace tidemill::features
