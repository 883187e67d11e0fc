#include <fmt/compile.h>

#include "base/text.h"
#include "base/units.h"
#include "net/event_loop.h"
// Boost comes after event_loop.h.
#include <boost/asio/post.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

namespace tidemill::net {
namespace {

namespace http = boost::beast::http;
using Parser = http::request_parser<http::string_body>;
using ErrorCode = boost::system::error_code;
using std::chrono::seconds;

// Longer than a load balancer usually keeps a connection, so that it is the one to close.
constexpr seconds kIdleTime(75);
constexpr seconds kTransferTime(10);
constexpr seconds kLingerTime(2);
constexpr size_t kReadBytes = 64 << 10;
// Bodies past kSmallBody share kMaxHeldBytes, and small ones are always read.
constexpr size_t kSmallBody = 128 << 10;
constexpr size_t kMaxHeldBytes = 256 << 20;
constexpr int kMaxSlowWork = 256;

std::string_view view_of(boost::beast::string_view text) { return {text.data(), text.size()}; }

bool is_token(std::string_view authorization, std::string_view token) {
  constexpr std::string_view kScheme = "Bearer ";
  if (!equal_ignoring_case(authorization.substr(0, kScheme.size()), kScheme)) return false;
  return is_same_secret(trim(authorization.substr(kScheme.size())), token);
}

bool is_usable_id(std::string_view id) {
  return !id.empty() && id.size() <= 128 && std::ranges::all_of(id, [](char c) {
    return c > ' ' && c <= '~' && c != '"' && c != '\\';
  });
}

// What stands for the pattern's {name}, or nothing if the path does not match.
std::optional<std::string_view> match(std::string_view pattern, std::string_view path) {
  const size_t open = pattern.find('{');
  if (open == std::string_view::npos) {
    return path == pattern ? std::optional<std::string_view>("") : std::nullopt;
  }
  const std::string_view ending = pattern.substr(pattern.find('}') + 1);
  if (path.size() <= open + ending.size() || !path.starts_with(pattern.substr(0, open)) ||
      !path.ends_with(ending)) {
    return std::nullopt;
  }
  const std::string_view step = path.substr(open, path.size() - open - ending.size());
  return step.find('/') == std::string_view::npos ? std::optional(step) : std::nullopt;
}

class HttpConnection final : public Connection, public Exchange {
 public:
  HttpConnection(EventLoop& loop, Socket socket, EventLoop::Place place)
      : loop_(loop), socket_(std::move(socket)), place_(place) {
    ErrorCode ignored;
    std::ignore = socket_.set_option(asio::ip::tcp::no_delay(true), ignored);
    std::ignore = socket_.non_blocking(true, ignored);
  }
  ~HttpConnection() override { loop_.site.held_bytes -= held_bytes_; }

  void await_request(Clock::time_point now) {
    enter(State::kIdle, now);
    parser_.emplace();
    parser().header_limit(kMaxHeaderBytes);
    parser().body_limit(kMaxBodyBytes);
    route_ = nullptr;
    id_.clear();
    // Posted, so that a client that sends ahead takes turns with the others.
    input_.size() > 0 ? asio::post(loop_.context, [this] { on_read({}); }) : read();
  }

  void check_deadline(Clock::time_point now) override {
    const seconds allowed = state_ == State::kIdle        ? kIdleTime
                            : state_ == State::kLingering ? kLingerTime
                                                          : kTransferTime;
    if (state_ == State::kHandling || now - since_ < allowed) return;
    if (state_ == State::kReading) {
      format(
          failure(408, fmt::format("the request took over {} seconds to arrive", allowed.count())),
          false);
      ErrorCode ignored;
      socket_.write_some(asio::buffer(output_), ignored);
      record(408, now);
      enter(State::kLingering, now);
    }
    close();
  }

  std::optional<Clock::time_point> waiting_since() const override {
    if (state_ == State::kHandling || !socket_.is_open()) return std::nullopt;
    return since_;
  }

  void close() override {
    ErrorCode ignored;
    std::ignore = socket_.close(ignored);
  }

  void close_if_idle() override {
    ErrorCode ignored;
    if (state_ != State::kIdle || input_.size() > 0 || socket_.available(ignored) > 0) return;
    // A read that has already completed is still answered.
    std::ignore = socket_.cancel(ignored);
  }

  std::string_view body() const override { return parser().get().body(); }
  std::string_view parameter() const override { return parameter_; }
  std::string_view query() const override {
    const std::string_view target = view_of(parser().get().target());
    return target.substr(std::min(target.find('?'), target.size() - 1) + 1);
  }
  std::string_view authorization() const override {
    return view_of(parser().get()[http::field::authorization]);
  }
  std::string_view id() const override { return id_; }
  bool authorized() const override { return authorized_; }
  int thread() const override { return loop_.number; }

  void reply(const Reply& reply) override {
    const Clock::time_point now = Clock::now();
    record(reply.status, now);
    const bool keep = parser().is_done() && parser().keep_alive() && !loop_.finishing();
    format(reply, keep);
    enter(State::kWriting, now);
    ErrorCode error;
    const size_t sent = socket_.write_some(asio::buffer(output_), error);
    if (sent == output_.size()) {
      after_reply(keep, now);
      return;
    }
    asio::async_write(socket_, asio::buffer(output_) + sent,
                      [this, keep](const ErrorCode& failed, size_t /*sent*/) {
                        failed ? loop_.forget(place_) : after_reply(keep, Clock::now());
                      });
  }

  void defer(std::function<void()> step) override { asio::post(loop_.context, std::move(step)); }

  void resume(std::function<Reply()> make) override {
    asio::post(loop_.context, [this, make = std::move(make)] { reply(attempt(make)); });
  }

  void offload(std::function<Reply(int thread)> work) override {
    if (loop_.site.slow_work_waiting >= kMaxSlowWork) {
      reply(failure(503, "the server has too many requests waiting; try again"));
      return;
    }
    ++loop_.site.slow_work_waiting;
    asio::post(loop_.site.slow_work, [this, work = std::move(work)] {
      Reply made = attempt([&] { return work(Site::slow_thread); });
      --loop_.site.slow_work_waiting;
      asio::post(loop_.context, [this, made = std::move(made)] { reply(made); });
    });
  }

 private:
  enum class State : uint8_t { kIdle, kReading, kHandling, kWriting, kLingering };

  std::string_view error_field() const override { return loop_.site.options.error_field; }

  Reply attempt(const std::function<Reply()>& make) const {
    try {
      return make();
    } catch (const std::exception&) {
      return failure();
    }
  }

  void enter(State state, Clock::time_point now) {
    state_ = state;
    since_ = now;
  }

  void read() {
    socket_.async_read_some(input_.prepare(kReadBytes),
                            [this](const ErrorCode& error, size_t size) {
                              input_.commit(size);
                              on_read(error);
                            });
  }

  void on_read(const ErrorCode& error) {
    if (error || !socket_.is_open()) {
      loop_.forget(place_);
    } else if (state_ == State::kLingering) {
      input_.clear();
      read();
    } else {
      if (state_ == State::kIdle) {
        enter(State::kReading, Clock::now());
        loop_.next_id(id_);
      }
      try {
        parse() ? handle() : read();
      } catch (const std::exception&) {
        reply(failure());
      }
    }
  }

  // Returns whether the request is complete.
  bool parse() {
    const bool had_header = parser().is_header_done();
    ErrorCode error;
    while (input_.size() > 0 && !parser().is_done() && !error) {
      input_.consume(parser().put(input_.data(), error));
    }
    if (error == http::error::body_limit) {
      throw HttpError(413, "the body is over the limit of " + format_size(kMaxBodyBytes));
    }
    if (error == http::error::header_limit ||
        (error == http::error::need_more && input_.size() > kMaxHeaderBytes)) {
      throw HttpError(431, "the headers are over the limit of " + format_size(kMaxHeaderBytes));
    }
    if (error && error != http::error::need_more) {
      throw HttpError(400, "the request is not HTTP/1.1: " + error.message());
    }
    if (!had_header && parser().is_header_done()) on_header();
    hold(body().size());
    return parser().is_done();
  }

  void on_header() {
    const http::request<http::string_body>& request = parser().get();
    if (const std::string_view id = view_of(request["X-Request-Id"]); is_usable_id(id)) id_ = id;
    const std::string& token = loop_.site.options.token;
    authorized_ = token.empty() ? loop_.site.loopback : is_token(authorization(), token);
    find_route(view_of(request.target()),
               request.method() == http::verb::head ? "GET" : view_of(request.method_string()));
    if (!parser().is_done() &&
        equal_ignoring_case(view_of(request[http::field::expect]), "100-continue")) {
      ErrorCode ignored;
      socket_.write_some(asio::buffer(std::string_view("HTTP/1.1 100 Continue\r\n\r\n")), ignored);
    }
  }

  void find_route(std::string_view target, std::string_view method) {
    const std::string_view path = target.substr(0, target.find('?'));
    other_methods_.clear();
    for (const Route& route : loop_.site.routes) {
      const std::optional<std::string_view> parameter = match(route.path, path);
      if (!parameter) continue;
      route_ = &route;
      parameter_ = *parameter;
      if (route.method == method) break;
      other_methods_ += (other_methods_.empty() ? "" : ", ") + route.method;
    }
    if (!authorized_ &&
        (route_ != nullptr ? route_->needs_token : !loop_.site.options.has_access_keys)) {
      throw HttpError(401, "send the server's token as Authorization: Bearer TOKEN");
    }
    if (route_ == nullptr) throw HttpError(404, "there is nothing at " + quote(path));
    if (route_->method != method) {
      throw HttpError(405, fmt::format("{} takes {}", quote(path), other_methods_));
    }
    if (method == "GET" && !parser().is_done()) throw HttpError(400, "a GET takes no body");
  }

  // There is one from the first read of a request to the end of its answer.
  // NOLINTBEGIN(bugprone-unchecked-optional-access)
  Parser& parser() { return *parser_; }
  const Parser& parser() const { return *parser_; }
  // NOLINTEND(bugprone-unchecked-optional-access)

  void hold(size_t bytes) {
    if (bytes <= kSmallBody) return;
    const size_t held = loop_.site.held_bytes += bytes - std::exchange(held_bytes_, bytes);
    if (held > kMaxHeldBytes) {
      throw HttpError(503, "the server is holding too many large requests; try again");
    }
  }

  void handle() {
    state_ = State::kHandling;
    route_->handle(*this);
  }

  void record(int status, Clock::time_point now) {
    loop_.traffic.record(route_ != nullptr ? std::string_view(route_->path) : "other", status,
                         std::chrono::duration<double>(now - since_).count());
  }

  void format(const Reply& reply, bool keep) {
    const http::request<http::string_body>& request = parser().get();
    fmt::memory_buffer head;
    fmt::format_to(fmt::appender(head),
                   FMT_COMPILE("HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\n"
                               "X-Request-Id: {}\r\n"),
                   reply.status, view_of(http::obsolete_reason(http::int_to_status(reply.status))),
                   reply.content_type, reply.body.size(), id_);
    output_.assign(head.data(), head.size());
    if (reply.status == 401) {
      output_ += route_ == nullptr || route_->needs_token
                     ? "WWW-Authenticate: Bearer\r\n"
                     : "WWW-Authenticate: Basic realm=\"Tidemill\"\r\n";
    }
    if (reply.status == 405) output_ += "Allow: " + other_methods_ + "\r\n";
    if (reply.status == 503) output_ += "Retry-After: 1\r\n";
    if (keep && request.version() == 10) output_ += "Connection: keep-alive\r\n";
    output_ += keep ? "\r\n" : "Connection: close\r\n\r\n";
    if (request.method() != http::verb::head) output_ += reply.body;
  }

  void after_reply(bool keep, Clock::time_point now) {
    if (held_bytes_ > 0) loop_.site.held_bytes -= std::exchange(held_bytes_, 0);
    if (output_.capacity() > kSmallBody) std::string().swap(output_);
    if (keep && !loop_.finishing()) {
      await_request(now);
      return;
    }
    // Closing with bytes unread would reset the connection, and the client could lose the reply.
    parser_.reset();
    enter(State::kLingering, now);
    ErrorCode ignored;
    std::ignore = socket_.shutdown(Socket::shutdown_send, ignored);
    read();
  }

  EventLoop& loop_;
  Socket socket_;
  EventLoop::Place place_;
  State state_ = State::kIdle;
  Clock::time_point since_;
  boost::beast::flat_buffer input_;
  std::optional<Parser> parser_;
  size_t held_bytes_ = 0;
  std::string id_;
  bool authorized_ = false;
  const Route* route_ = nullptr;
  std::string_view parameter_;
  std::string other_methods_;
  std::string output_;
};

}  // namespace

void start_connection(EventLoop& loop, Socket socket, EventLoop::Place place) {
  auto connection = std::make_unique<HttpConnection>(loop, std::move(socket), place);
  connection->await_request(Clock::now());
  *place = std::move(connection);
}

}  // namespace tidemill::net
