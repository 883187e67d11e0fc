#include "io/lookahead.h"

#include <arrow/record_batch.h>

#include <set>

namespace tidemill::io {

Lookahead::Lookahead(std::unique_ptr<Source> source, int64_t rows) : source_(std::move(source)) {
  constexpr int64_t kMostCells = 4 << 20;
  for (int64_t cells = 0; rows > 0 && cells < kMostCells;) {
    const Piece piece = source_->next();
    ended_ = !piece;
    if (ended_) break;
    Batch batch = piece();
    rows -= batch.size();
    cells += batch.size() * batch.rows->num_columns();
    if (batch.size() > 0 || batches_.empty()) batches_.push_back(std::move(batch));
  }
}

Origin Lookahead::origin() const {
  if (batches_.empty()) return {};
  Origin origin = *batches_.front().origin;
  std::set<std::string> seen(origin.columns.begin(), origin.columns.end());
  for (const Batch& batch : batches_) {
    if (!batch.origin->fields_vary) continue;
    for (const std::string& column : batch.origin->columns) {
      if (seen.insert(column).second) origin.columns.push_back(column);
    }
  }
  // A field that is null in one row and an object in another is no column of its own.
  std::erase_if(origin.columns, [&](const std::string& column) {
    const auto inner = seen.lower_bound(column + '.');
    return origin.fields_vary && inner != seen.end() && inner->starts_with(column + '.');
  });
  return origin;
}

Piece Lookahead::next() {
  if (batches_.empty()) return ended_ ? Piece() : source_->next();
  Piece piece = [batch = std::move(batches_.front())] { return batch; };
  batches_.pop_front();
  return piece;
}

}  // namespace tidemill::io
