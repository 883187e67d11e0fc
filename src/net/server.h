#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "net/exchange.h"
#include "net/metrics_text.h"

namespace tidemill::net {

struct ServerOptions {
  std::string host = "127.0.0.1";
  // 0 for any that is free.
  int port = 0;
  // Clients send it as "Authorization: Bearer TOKEN". Without one, the host must be a loopback.
  std::string token;
  // 0 for every core.
  int threads = 0;
  // Routes that need no token check access keys, so any host will do. Without a token, the other
  // routes are then closed unless it is a loopback.
  bool has_access_keys = false;
  // Where a failure's reply has its message.
  std::string error_field = "error";
};

struct Route {
  std::string method;
  // With at most one {name}, which matches within one step of a path.
  std::string path;
  // Must reply, now or later, or throw. It must not wait, since its thread has other connections.
  std::function<void(Exchange&)> handle;
  bool needs_token = true;
};

// HTTP/1.1, with an event loop for each thread and limits on what a client can take.
class Server {
 public:
  // Takes the port. Connections wait until run().
  explicit Server(const ServerOptions& options);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  std::string url() const;
  int port() const;
  // Those for connections and those for slow work together.
  int threads() const;

  // Serves until SIGTERM or SIGINT, then finishes the requests in flight. `started` is called once
  // those signals are handled.
  void run(std::vector<Route> routes, const std::function<void()>& started);

  // Thread-safe.
  void add_metrics(MetricsText& metrics) const;

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace tidemill::net
