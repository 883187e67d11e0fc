#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "events/records.h"

namespace tidemill::features {

// A count and a sum that is exact, so it does not depend on the order in which numbers came and
// went. Reals are a nonoverlapping expansion (Shewchuk 1997).
class Total {
 public:
  // `sign` is 1 to add it, and -1 to take it away again.
  void add(int64_t integer, int sign) {
    count_ += sign;
    integers_ += __int128_t{integer} * sign;
  }
  void add(double real, int sign);

  int64_t count() const { return count_; }
  __int128_t integers() const { return integers_; }
  // The nearest double. NaN for infinities of both signs.
  double real() const;

  void put(std::string& bytes) const;
  void read(events::RecordReader& reader);

 private:
  int64_t count_ = 0;
  __int128_t integers_ = 0;
  std::array<int64_t, 2> infinities_{};
  // From the smallest up.
  std::vector<double> parts_;
};

}  // namespace tidemill::features
