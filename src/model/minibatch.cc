#include "model/minibatch.h"

#include <algorithm>

#include "base/error.h"

namespace tidemill::model {
namespace {

template <class Input>
size_t place_of(const std::vector<Input>& inputs, const Input& input) {
  const auto found = std::ranges::find(inputs, input);
  if (found == inputs.end()) {
    fail(
        "this batch was not read for this operator: make the operator an attribute of the module, "
        "or put it in a torch.nn.ModuleList");
  }
  return found - inputs.begin();
}

}  // namespace

Minibatch::Minibatch(std::shared_ptr<const Inputs> inputs, KeyedRows rows)
    : inputs_(std::move(inputs)),
      size_(rows.size),
      values_(rows.size),
      numbers_(std::move(rows.numbers)),
      targets_(std::move(rows.targets)) {
  // For the vectors themselves, which in a small batch outweigh what they hold.
  constexpr size_t kPerFeature = 16;
  values_ += kPerFeature;
  for (const std::vector<double>& numbers : numbers_) values_ += numbers.size();
  for (sparse::KeyBatch& keys : rows.keys) {
    for (const sparse::FeatureKeys& feature : keys.features) {
      values_ += kPerFeature + feature.size();
    }
    bags_.push_back(std::make_shared<sparse::Bags>(std::move(keys)));
  }
}

const std::shared_ptr<const sparse::Bags>& Minibatch::bags(const sparse::Schema& schema) const {
  return bags_[place_of(inputs_->schemas, schema)];
}

std::span<const double> Minibatch::numbers(const Cast& cast) const {
  return numbers_[place_of(inputs_->casts, cast)];
}

void Minibatch::pool(sparse::Embedding& embedding, sparse::Pooling& pooling, bool adding,
                     float* out, const Team& team) {
  unseen_.try_emplace(&embedding, embedding.forward(pooling, adding, out, team));
}

void Minibatch::add_coverage(const sparse::Embedding& embedding,
                             std::span<FeatureCoverage> coverage) const {
  const auto unseen = unseen_.find(&embedding);
  if (unseen == unseen_.end()) return;
  const sparse::KeyBatch& keys = bags(embedding.schema())->keys;
  for (size_t f = 0; f < keys.features.size(); ++f) {
    coverage[f].add(keys.features[f], size_, unseen->second[f]);
  }
}

}  // namespace tidemill::model
