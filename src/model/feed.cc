#include "model/feed.h"

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"

namespace tidemill::model {
namespace {

constexpr size_t kQueuedValues = 1 << 20;

}  // namespace

Feed::Feed(std::unique_ptr<io::Source> source, Inputs inputs, const BatchSettings& settings,
           int threads, std::optional<Team> crowd)
    : source_(std::move(source)),
      threads_(threads),
      crowd_(source_->may_wait() ? std::nullopt : crowd),
      batcher_(std::move(inputs), settings, std::bind_front(&Feed::push, this)),
      scan_(*source_,
            [this](int, const io::Batch& batch, io::Turn& turn) { batcher_.add(batch, turn); }) {
  if (crowd_) return;
  reader_ = std::jthread([this] {
    // Preparing a row takes a fifth of the time that the smallest network takes to learn from it.
    run_workers((threads_ + 3) / 4, [this](int worker) {
      while (!abandoned_ && scan_.do_next_piece(worker)) {
      }
    });
    finish();
  });
}

Feed::~Feed() {
  const std::scoped_lock lock(mutex_);
  abandoned_ = true;
  drained_.notify_all();
}

void Feed::read_in_crowd(const Team& crowd) {
  // Rows that are dropped or shuffled fill no batch, so pieces are counted too.
  constexpr int kMostPieces = 16;
  std::atomic<bool> more = true;
  const auto has_room = [&] {
    const std::scoped_lock lock(mutex_);
    return holds_less_than(kQueuedValues);
  };
  crowd.for_each(threads_, [&](size_t worker) {
    for (int piece = 0; piece < kMostPieces && more && has_room(); ++piece) {
      if (!scan_.do_next_piece(static_cast<int>(worker))) more = false;
    }
  });
  if (!more) finish();
}

void Feed::finish() {
  try {
    scan_.throw_failure();
    batcher_.finish();
  } catch (...) {
    failure_ = std::current_exception();
  }
  const std::scoped_lock lock(mutex_);
  ended_ = true;
  filled_.notify_one();
}

void Feed::push(std::shared_ptr<Minibatch> batch) {
  std::unique_lock lock(mutex_);
  if (!crowd_ && !holds_less_than(kQueuedValues)) {
    drained_.wait(lock, [&] { return abandoned_ || holds_less_than(kQueuedValues / 2); });
  }
  if (abandoned_) fail("the batches are no longer wanted");
  ++made_;
  queued_values_ += batch->values();
  queue_.push_back(std::move(batch));
  filled_.notify_one();
}

std::shared_ptr<Minibatch> Feed::next(const std::function<void()>& on_wait) {
  const auto is_ready = [&] { return ended_ || !queue_.empty(); };
  std::unique_lock lock(mutex_);
  while (!is_ready()) {
    if (!crowd_ && filled_.wait_for(lock, std::chrono::milliseconds(100), is_ready)) break;
    lock.unlock();
    if (crowd_) read_in_crowd(*crowd_);
    on_wait();
    lock.lock();
  }
  if (queue_.empty()) {
    if (failure_) std::rethrow_exception(failure_);
    return nullptr;
  }
  std::shared_ptr<Minibatch> batch = std::move(queue_.front());
  queue_.pop_front();
  queued_values_ -= batch->values();
  if (holds_less_than(kQueuedValues / 2)) drained_.notify_one();
  return batch;
}

void Feed::show(Progress& progress, std::string_view detail) {
  std::unique_lock lock(mutex_);
  const double taken = made_ == 0 ? 0 : static_cast<double>(made_ - queue_.size()) / made_;
  std::optional<double> fraction = scan_.fraction();
  if (fraction) fraction = taken * (ended_ ? 1 : *fraction);
  lock.unlock();
  progress.update(static_cast<uint64_t>(taken * rows_read()), fraction, detail);
}

}  // namespace tidemill::model
