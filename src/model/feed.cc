#include "model/feed.h"

#include <algorithm>

#include "base/error.h"
#include "base/random.h"
#include "io/scan.h"
#include "model/dealer.h"

namespace tidemill::model {
namespace {

constexpr size_t kShuffledKeys = 8 << 20;
constexpr size_t kQueuedKeys = 2 << 20;

size_t values_per_row(const Inputs& inputs) {
  size_t values = 8;
  for (const sparse::Schema& schema : inputs.schemas) values += schema.features.size();
  for (const Cast& cast : inputs.casts) values += cast.columns.size();
  return values;
}

}  // namespace

Feed::Feed(std::unique_ptr<io::Source> source, Inputs inputs, FeedSettings settings)
    : source_(std::move(source)),
      inputs_(std::make_shared<Inputs>(std::move(inputs))),
      settings_(std::move(settings)),
      capacity_(std::clamp<size_t>(kQueuedKeys / values_per_row(*inputs_) / settings_.batch_size, 2,
                                   256)),
      reader_([this] {
        try {
          read_all();
        } catch (...) {
          failure_ = std::current_exception();
        }
        const std::scoped_lock lock(mutex_);
        ended_ = true;
        filled_.notify_one();
      }) {}

Feed::~Feed() {
  {
    const std::scoped_lock lock(mutex_);
    abandoned_ = true;
    drained_.notify_all();
  }
  reader_.join();
}

void Feed::read_all() {
  const InputReader reader(*inputs_);
  const TargetReader targets(settings_.label, settings_.weight);
  const auto new_dealer = [&] {
    const uint64_t seed =
        random_bits(random_bits(settings_.seed, 2), settings_.first_row + rows_read_);
    return Dealer(settings_.batch_size, settings_.shuffle ? std::optional(seed) : std::nullopt,
                  kShuffledKeys / values_per_row(*inputs_));
  };
  Dealer dealer = new_dealer();
  size_t input = 0;
  // Preparing a row takes a fifth of the time that the smallest network takes to learn from it.
  std::vector<KeyedRows> workspaces((settings_.threads + 3) / 4);
  const auto prepare = [&](int worker, const io::Batch& batch, io::Turn& turn) {
    if (abandoned_) fail("the batches are no longer wanted");
    KeyedRows& rows = workspaces[worker];
    if (!settings_.label.empty()) targets.read(batch, rows.targets);
    reader.read(batch, 0, batch.size(), rows);
    std::vector<KeyedRows> ready;
    turn.in_order([&] {
      if (std::exchange(input, batch.input) != batch.input) {
        dealer.finish(ready);
        dealer = new_dealer();
      }
      down_sample(rows.targets, settings_.negative_rate, settings_.seed,
                  settings_.first_row + rows_read_);
      rows_read_ += rows.size;
      dealer.deal(rows, ready);
    });
    std::vector<std::shared_ptr<Minibatch>> batches;
    batches.reserve(ready.size());
    for (KeyedRows& cut : ready) {
      batches.push_back(std::make_shared<Minibatch>(inputs_, std::move(cut)));
    }
    turn.in_order([&] {
      for (auto& made : batches) push(std::move(made));
    });
  };
  io::scan(*source_, static_cast<int>(workspaces.size()), prepare,
           [&](std::optional<double> fraction) { fraction_ = fraction.value_or(-1); });
  std::vector<KeyedRows> rest;
  dealer.finish(rest);
  for (KeyedRows& cut : rest) push(std::make_shared<Minibatch>(inputs_, std::move(cut)));
}

// Works in bursts, since each one may take a core from threads that are waiting for each other.
void Feed::push(std::shared_ptr<Minibatch> batch) {
  std::unique_lock lock(mutex_);
  if (queue_.size() >= capacity_) {
    drained_.wait(lock, [&] { return abandoned_ || queue_.size() <= capacity_ / 2; });
  }
  if (abandoned_) fail("the batches are no longer wanted");
  queue_.push_back(std::move(batch));
  filled_.notify_one();
}

std::shared_ptr<Minibatch> Feed::next(const std::function<void()>& on_wait) {
  std::unique_lock lock(mutex_);
  while (!filled_.wait_for(lock, std::chrono::milliseconds(100),
                           [&] { return ended_ || !queue_.empty(); })) {
    lock.unlock();
    on_wait();
    lock.lock();
  }
  if (queue_.empty()) {
    if (failure_) std::rethrow_exception(failure_);
    return nullptr;
  }
  std::shared_ptr<Minibatch> batch = std::move(queue_.front());
  queue_.pop_front();
  if (queue_.size() == capacity_ / 2) drained_.notify_one();
  return batch;
}

std::optional<double> Feed::fraction() const {
  const double fraction = fraction_;
  return fraction < 0 ? std::nullopt : std::optional(fraction);
}

}  // namespace tidemill::model
