#include "io/scan.h"

#include "base/error.h"
#include "base/parallel.h"

namespace tidemill::io {

bool Scan::do_next_piece(int worker) {
  std::unique_lock lock(source_mutex_);
  if (ended_ || shared_.first_failed != INT64_MAX) return false;
  const int64_t ticket = next_ticket_++;
  Turn turn(shared_, ticket);
  try {
    const Piece piece = source_.next();
    ended_ = !piece;
    if (ended_) return false;
    // Asking can cost a system call.
    if (ticket < 16 || ticket % 16 == 0) fraction_ = source_.fraction().value_or(-1);
    lock.unlock();
    work_on(worker, piece(), turn);
  } catch (...) {
    record_failure(ticket);
  }
  return true;
}

void Scan::record_failure(int64_t ticket) {
  const std::scoped_lock lock(failure_mutex_);
  if (ticket >= shared_.first_failed) return;
  failure_ = std::current_exception();
  shared_.first_failed = ticket;
}

std::optional<double> Scan::fraction() const {
  const double fraction = fraction_;
  return fraction < 0 ? std::nullopt : std::optional(fraction);
}

void Scan::throw_failure() const {
  if (failure_) std::rethrow_exception(failure_);
}

void Scan::work_on(int worker, const Batch& batch, Turn& turn) const {
  try {
    if (batch.size() > 0) work_(worker, batch, turn);
  } catch (const RowError& error) {
    fail("{}: {}", batch.where(error.row()), error.what());
  }
}

Turn::~Turn() {
  for (; stage_ < kStages; ++stage_) shared_.stages[stage_].leave(ticket_);
}

void Turn::in_order(const std::function<void()>& step, int window) {
  Turnstile& stage = shared_.stages.at(stage_);
  stage.enter(ticket_, window);
  // Going on would leave a gap in the output.
  if (shared_.first_failed < ticket_) fail("an earlier batch failed");
  step();
  stage.leave(ticket_);
  ++stage_;
}

void scan(Source& source, int threads, const BatchWork& work,
          const std::function<void(std::optional<double>)>& on_wait) {
  Scan state(source, work);
  run_workers(
      threads,
      [&](int worker) {
        while (state.do_next_piece(worker)) {
        }
      },
      [&] {
        try {
          on_wait(state.fraction());
        } catch (...) {
          state.record_failure(-1);
        }
      });
  state.throw_failure();
}

}  // namespace tidemill::io
