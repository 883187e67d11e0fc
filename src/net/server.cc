#include "net/server.h"

#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <fstream>
#include <thread>

#include "base/parallel.h"
#include "base/text.h"
#include "net/event_loop.h"
// Boost comes after event_loop.h.
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>

namespace tidemill::net {
namespace {

using asio::ip::tcp;
using ErrorCode = boost::system::error_code;

// As many as the limit on open files allows, which this raises.
size_t most_connections() {
  constexpr rlim_t kMost = 4096;
  constexpr rlim_t kOtherFiles = 512;
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::max(files.rlim_cur, std::min(files.rlim_max, 2 * kMost + kOtherFiles));
  ::setrlimit(RLIMIT_NOFILE, &files);
  return std::min(kMost, files.rlim_cur / 2);
}

double resident_bytes() {
  double size = 0;
  double resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * ::getpagesize();
}

}  // namespace

// Accepts connections on the thread that calls run(), and deals them to the loops.
class Server::Listener {
 public:
  explicit Listener(const ServerOptions& options) {
    const int threads = thread_count(options.threads);
    site_.options = options;
    site_.connections_per_loop = std::max<size_t>(most_connections() / threads, 1);
    for (int thread = 0; thread < threads; ++thread) loops_.emplace_back(site_, thread);
    ErrorCode error;
    const asio::ip::address address =
        asio::ip::make_address(options.host == "localhost" ? "127.0.0.1" : options.host, error);
    if (error) fail("host must be an IP address, such as 0.0.0.0, and not {}", quote(options.host));
    site_.loopback = address.is_loopback();
    if (!site_.loopback && options.token.empty() && !options.has_access_keys) {
      fail("other machines can reach {}, so set a token in TIDEMILL_TOKEN or --token-file",
           options.host);
    }
    try {
      acceptor_ = tcp::acceptor(
          context_, {address, static_cast<uint16_t>(in_range("port", options.port, 0, 65535))});
    } catch (const boost::system::system_error& failure) {
      fail("cannot listen on {}, port {}: {}", options.host, options.port,
           failure.code().message());
    }
    acceptor_.non_blocking(true);
    endpoint = acceptor_.local_endpoint();
  }

  int threads() const { return static_cast<int>(loops_.size() + (loops_.size() + 1) / 2); }

  void run(std::vector<Route> routes, const std::function<void()>& started) {
    site_.routes = std::move(routes);
    std::ignore = std::signal(SIGPIPE, SIG_IGN);
    asio::signal_set signals(context_, SIGTERM, SIGINT);
    signals.async_wait([&](const ErrorCode&, int) {
      accept_waiting();
      acceptor_.close();
      // A second signal ends the process at once.
      signals.clear();
    });
    started();
    std::vector<std::jthread> slow_threads;
    const auto more_to_come = asio::make_work_guard(site_.slow_work);
    for (int thread = static_cast<int>(loops_.size()); thread < threads(); ++thread) {
      slow_threads.emplace_back([this, thread] {
        Site::slow_thread = thread;
        // On Linux this is for the thread alone, which then gives way to small requests.
        std::ignore = ::nice(5);
        site_.slow_work.run();
      });
    }
    std::vector<std::jthread> loop_threads;
    loop_threads.reserve(loops_.size());
    for (EventLoop& loop : loops_) loop_threads.emplace_back(&EventLoop::run, &loop);
    await_connections();
    context_.run();
    for (EventLoop& loop : loops_) asio::post(loop.context, [&loop] { loop.finish(); });
    loop_threads.clear();
    site_.slow_work.stop();
  }

  void add_metrics(MetricsText& metrics) const {
    Traffic total;
    size_t connections = 0;
    for (const EventLoop& loop : loops_) {
      total.add(loop.traffic);
      connections += loop.load;
    }
    total.add_metrics(metrics);
    metrics.add({"tidemill_http_connections", "gauge", "Open connections."}, {}, connections);
    metrics.add({"process_resident_memory_bytes", "gauge", "Resident memory, with mapped tables."},
                {}, resident_bytes());
  }

  tcp::endpoint endpoint;

 private:
  void await_connections() {
    acceptor_.async_wait(tcp::acceptor::wait_read, [this](const ErrorCode& error) {
      if (error || !acceptor_.is_open()) return;
      accept_waiting();
      await_connections();
    });
  }

  void accept_waiting() {
    for (ErrorCode error;;) {
      EventLoop& loop = *std::ranges::min_element(
          loops_, {}, [](const EventLoop& each) { return each.load.load(); });
      Socket socket(loop.context);
      if (acceptor_.accept(socket, error) == asio::error::would_block) return;
      if (error) {
        // Out of files or memory, until the loops have closed some connections.
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
        return;
      }
      ++loop.load;
      asio::post(loop.context,
                 [&loop, socket = std::move(socket)]() mutable { loop.adopt(std::move(socket)); });
    }
  }

  Site site_;
  std::deque<EventLoop> loops_;
  asio::io_context context_{1};
  tcp::acceptor acceptor_{context_};
};

Server::Server(const ServerOptions& options) : listener_(std::make_unique<Listener>(options)) {}

Server::~Server() = default;

std::string Server::url() const {
  const asio::ip::address address = listener_->endpoint.address();
  return fmt::format("http://{}:{}",
                     address.is_v6() ? "[" + address.to_string() + "]" : address.to_string(),
                     port());
}

int Server::port() const { return listener_->endpoint.port(); }

int Server::threads() const { return listener_->threads(); }

void Server::run(std::vector<Route> routes, const std::function<void()>& started) {
  listener_->run(std::move(routes), started);
}

void Server::add_metrics(MetricsText& metrics) const { listener_->add_metrics(metrics); }

}  // namespace tidemill::net
