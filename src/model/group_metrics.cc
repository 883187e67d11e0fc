#include "model/group_metrics.h"

#include <algorithm>

namespace tidemill::model {
namespace {

class Mean {
 public:
  void add(std::optional<double> value, double weight = 1) {
    if (!value) return;
    sum_ += *value * weight;
    weight_ += weight;
  }
  std::optional<double> value() const {
    return weight_ > 0 ? std::optional(sum_ / weight_) : std::nullopt;
  }

 private:
  double sum_ = 0;
  double weight_ = 0;
};

}  // namespace

GroupQuality GroupMetrics::quality() {
  std::ranges::sort(rows_, {}, &Member::group);
  uint64_t groups = 0;
  Mean auc;
  Mean whole;
  Mean top;
  std::vector<Scored> members;
  for (size_t at = 0; at < rows_.size(); ++groups) {
    members.clear();
    double weight = 0;
    for (const uint64_t group = rows_[at].group; at < rows_.size() && rows_[at].group == group;
         ++at) {
      members.push_back(rows_[at].row);
      weight += rows_[at].row.weight;
    }
    auc.add(exact_auc(members), weight);
    whole.add(ndcg(members, members.size()));
    top.add(ndcg(members, 10));
  }
  return {groups, auc.value(), whole.value(), top.value()};
}

}  // namespace tidemill::model
