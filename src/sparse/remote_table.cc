#include "sparse/remote_table.h"

#include <algorithm>

namespace tidemill::sparse {

void BorrowedRows::spread(const Bags& bags, RowBatch& rows) const {
  std::vector<float*> by_number(bags.distinct_count);
  for (size_t f = 0; f < found.size(); ++f) {
    std::ranges::copy(found[f].rows, by_number.begin() + bags.first_numbers[f]);
  }
  rows.resize(found.size());
  for (size_t f = 0; f < found.size(); ++f) {
    const std::vector<uint32_t>& numbers = bags.numbers[f];
    rows[f].rows.resize(numbers.size());
    std::ranges::transform(numbers, rows[f].rows.begin(), [&](uint32_t n) { return by_number[n]; });
    // A new key is unseen once, and one without a row each time.
    rows[f].unseen = found[f].unseen - std::ranges::count(found[f].rows, nullptr) +
                     std::ranges::count(rows[f].rows, nullptr);
  }
}

RowSource::Lease RemoteTable::find(const KeyBatch& keys, RowBatch& rows, const Team&) const {
  const Bags bags(keys);
  BorrowedRows borrowed;
  pull(bags, false, borrowed);
  borrowed.spread(bags, rows);
  rows.front().decoded = std::move(borrowed.floats);
  return {};
}

}  // namespace tidemill::sparse
