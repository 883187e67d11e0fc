#include "net/event_loop.h"

#include <fmt/compile.h>

#include <random>

namespace tidemill::net {

EventLoop::EventLoop(Site& shared, int thread)
    : site(shared),
      number(thread),
      id_prefix_(uint64_t{std::random_device()()} << 32 | std::random_device()()) {}

void EventLoop::run() {
  sweep();
  context.run();
}

void EventLoop::sweep() {
  if (finishing_ && load == 0) return;
  const Clock::time_point now = Clock::now();
  for (const auto& connection : connections_) connection->check_deadline(now);
  timer_.expires_after(std::chrono::milliseconds(250));
  timer_.async_wait([this](const boost::system::error_code&) { sweep(); });
}

void EventLoop::finish() {
  finishing_ = true;
  for (const auto& connection : connections_) connection->close_if_idle();
  timer_.cancel();
}

void EventLoop::adopt(Socket socket) {
  if (connections_.size() >= site.connections_per_loop) {
    // Refusing the newcomer would let idle connections shut everyone else out.
    Connection* stalest = nullptr;
    Clock::time_point earliest = Clock::time_point::max();
    for (const auto& connection : connections_) {
      const Clock::time_point since = connection->waiting_since().value_or(earliest);
      if (since < earliest) stalest = connection.get();
      earliest = std::min(earliest, since);
    }
    if (stalest == nullptr) {
      --load;
      return;
    }
    stalest->close();
  }
  start_connection(*this, std::move(socket), connections_.emplace(connections_.end()));
}

void EventLoop::forget(Place place) {
  connections_.erase(place);
  if (--load == 0 && finishing_) timer_.cancel();
}

void EventLoop::next_id(std::string& id) {
  // The letter keeps it text in every program that guesses types.
  id.resize(1 + 16 + 16);
  id.erase(fmt::format_to(id.data(), FMT_COMPILE("r{:016x}{:x}"), id_prefix_, ++ids_) - id.data());
}

}  // namespace tidemill::net
