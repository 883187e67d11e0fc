#pragma once

#include <chrono>
#include <span>
#include <zmq.hpp>

#include "cluster/messages.h"

namespace tidemill::cluster {

// Each worker waits for its answers, which bounds the queues. ZeroMQ's own thread sends the
// heartbeats, so a busy process keeps its connections and a stopped one loses them.
inline zmq::socket_t new_socket(zmq::context_t& context, zmq::socket_type type,
                                std::chrono::milliseconds patience) {
  zmq::socket_t socket(context, type);
  socket.set(zmq::sockopt::sndhwm, 0);
  socket.set(zmq::sockopt::rcvhwm, 0);
  socket.set(zmq::sockopt::linger, 0);
  socket.set(zmq::sockopt::maxmsgsize, kMaxMessageBytes);
  socket.set(zmq::sockopt::heartbeat_ivl, static_cast<int>(patience.count() / 10));
  socket.set(zmq::sockopt::heartbeat_timeout, static_cast<int>(patience.count()));
  return socket;
}

// Returns early on a signal too.
inline void await_input(std::span<zmq_pollitem_t> sockets) {
  constexpr long kMilliseconds = 100;
  zmq_poll(sockets.data(), static_cast<int>(sockets.size()), kMilliseconds);
}

}  // namespace tidemill::cluster
