#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "model/metrics.h"

namespace tidemill::model {

struct GroupQuality {
  uint64_t groups = 0;
  // The mean AUC of the groups that have both labels, weighted by their rows' weight.
  std::optional<double> auc;
  // Means over the groups that have a positive.
  std::optional<double> ndcg;
  std::optional<double> ndcg_at_10;
};

// How well rows are ranked within their group, such as a user or a request. Groups may be spread
// over the data, so it keeps 24 bytes for each row. Not thread-safe.
class GroupMetrics {
 public:
  void add(uint64_t group, Scored row) { rows_.push_back({group, row}); }
  GroupQuality quality();

 private:
  struct Member {
    uint64_t group;
    Scored row;
  };
  std::vector<Member> rows_;
};

}  // namespace tidemill::model
