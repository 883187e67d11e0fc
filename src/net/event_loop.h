#pragma once

#include <atomic>
#include <chrono>
#include <list>
#include <memory>
#include <optional>
#include <utility>  // Boost 1.74 uses std::exchange without it.
// The line above must come first.
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>

#include "net/server.h"
#include "net/traffic.h"

// What the server's own files share.
namespace tidemill::net {

namespace asio = boost::asio;
using Clock = std::chrono::steady_clock;
using Socket = asio::basic_stream_socket<asio::ip::tcp, asio::io_context::executor_type>;

// What all threads of a server share.
struct Site {
  std::vector<Route> routes;
  ServerOptions options;
  bool loopback = false;
  size_t connections_per_loop = 0;
  // Of large bodies that are being read or answered.
  std::atomic<size_t> held_bytes = 0;
  asio::io_context slow_work;
  std::atomic<int> slow_work_waiting = 0;
  // Of a thread that runs `slow_work`.
  static inline thread_local int slow_thread = 0;
};

// As its loop sees it. Each has one read or write pending, or is with a handler.
class Connection {
 public:
  virtual ~Connection() = default;
  // Gives up on a client that has missed its deadline.
  virtual void check_deadline(Clock::time_point now) = 0;
  // Since when it has waited for its client. Nothing if it does not.
  virtual std::optional<Clock::time_point> waiting_since() const = 0;
  virtual void close() = 0;
  virtual void close_if_idle() = 0;
};

// One thread's connections. Only that thread may use it, but for the members that say otherwise.
class EventLoop {
 public:
  using Place = std::list<std::unique_ptr<Connection>>::iterator;

  EventLoop(Site& shared, int thread);

  // Returns after finish(), once no connection is left.
  void run();
  void finish();
  bool finishing() const { return finishing_; }

  // The caller has added it to `load`.
  void adopt(Socket socket);
  void forget(Place place);
  void next_id(std::string& id);

  Site& site;
  const int number;
  // These are thread-safe.
  asio::io_context context{1};
  Traffic traffic;
  std::atomic<size_t> load = 0;

 private:
  void sweep();

  std::list<std::unique_ptr<Connection>> connections_;
  asio::steady_timer timer_{context};
  bool finishing_ = false;
  uint64_t id_prefix_;
  uint64_t ids_ = 0;
};

// Puts it at `place`, and starts to read.
void start_connection(EventLoop& loop, Socket socket, EventLoop::Place place);

}  // namespace tidemill::net
