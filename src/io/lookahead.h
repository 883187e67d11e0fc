#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "io/source.h"

namespace tidemill::io {

// A source whose first rows can be examined before the pass, so that pipes work too.
class Lookahead final : public Source {
 public:
  // Decodes at least `rows` rows, unless the data ends or they would be over four million cells.
  Lookahead(std::unique_ptr<Source> source, int64_t rows);

  // Valid until the first call of next().
  const std::deque<Batch>& batches() const { return batches_; }
  // The batches' origin, with every column that any of them has.
  Origin origin() const;

  Piece next() override;
  std::optional<double> fraction() const override { return source_->fraction(); }
  bool may_wait() const override { return source_->may_wait(); }

 private:
  std::unique_ptr<Source> source_;
  std::deque<Batch> batches_;
  bool ended_ = false;
};

}  // namespace tidemill::io
