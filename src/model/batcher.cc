#include "model/batcher.h"

#include <utility>

#include "base/random.h"

namespace tidemill::model {

Batcher::Batcher(Inputs inputs, BatchSettings settings, Deliver deliver)
    : inputs_(std::make_shared<Inputs>(std::move(inputs))),
      settings_(std::move(settings)),
      deliver_(std::move(deliver)),
      reader_(*inputs_),
      targets_(settings_.label, settings_.weight),
      dealer_(new_dealer()) {}

Dealer Batcher::new_dealer() const {
  constexpr size_t kShuffledValues = 8 << 20;
  size_t per_row = 8;
  for (const sparse::Schema& schema : inputs_->schemas) per_row += schema.features.size();
  for (const Cast& cast : inputs_->casts) per_row += cast.columns.size();
  const uint64_t seed =
      random_bits(random_bits(settings_.seed, 2), settings_.first_row + rows_read_);
  return {settings_.batch_size, settings_.shuffle ? std::optional(seed) : std::nullopt,
          kShuffledValues / per_row, kShuffledValues};
}

void Batcher::add(const io::Batch& batch, io::Turn& turn) {
  thread_local KeyedRows rows;
  rows.targets = {};
  if (!settings_.label.empty()) targets_.read(batch, rows.targets);
  reader_.read(batch, rows);
  std::vector<KeyedRows> ready;
  turn.in_order([&] {
    if (std::exchange(input_, batch.input) != batch.input) {
      dealer_.finish(ready);
      dealer_ = new_dealer();
    }
    down_sample(rows.targets, settings_.negative_rate, settings_.seed,
                settings_.first_row + rows_read_);
    rows_read_ += rows.size;
    dealer_.deal(rows, ready);
  });
  std::vector<std::shared_ptr<Minibatch>> batches;
  batches.reserve(ready.size());
  for (KeyedRows& cut : ready) {
    batches.push_back(std::make_shared<Minibatch>(inputs_, std::move(cut)));
  }
  turn.in_order([&] {
    for (auto& made : batches) deliver_(std::move(made));
  });
}

void Batcher::finish() {
  std::vector<KeyedRows> rest;
  dealer_.finish(rest);
  for (KeyedRows& cut : rest) deliver_(std::make_shared<Minibatch>(inputs_, std::move(cut)));
}

}  // namespace tidemill::model
