#include "cluster/server.h"

#include <array>
#include <ctime>
#include <set>
#include <zmq_addon.hpp>

#include "base/text.h"
#include "cluster/sockets.h"

namespace tidemill::cluster {

using Clock = std::chrono::steady_clock;

class Server::Loop {
 public:
  Loop(const std::string& host, std::string token, uint32_t workers,
       std::chrono::milliseconds patience)
      : token_(std::move(token)),
        workers_(workers),
        patience_(patience),
        gate_(new_socket(context_, zmq::socket_type::rep, patience)),
        socket_(new_socket(context_, zmq::socket_type::router, patience)) {
    if (token_.empty()) fail("a parameter server needs a token");
    gate_.bind("inproc://zeromq.zap.01");
    socket_.set(zmq::sockopt::plain_server, 1);
    socket_.set(zmq::sockopt::router_mandatory, 1);
    socket_.set(zmq::sockopt::backlog, 4096);
    try {
      socket_.bind(fmt::format("tcp://{}:*", host));
    } catch (const zmq::error_t& error) {
      fail("a parameter server cannot listen on {}: {}", host, error.what());
    }
  }

  std::string address() const { return socket_.get(zmq::sockopt::last_endpoint); }

  Traffic serve(Holdings& holdings) {
    const Clock::time_point started = Clock::now();
    const std::clock_t cpu_before = std::clock();
    Clock::time_point checked = started;
    std::array<zmq_pollitem_t, 2> inputs = {
        {{gate_.handle(), 0, ZMQ_POLLIN, 0}, {socket_.handle(), 0, ZMQ_POLLIN, 0}}};
    while (left_ < workers_) {
      await_input(inputs);
      if (inputs[0].revents != 0) admit();
      if (inputs[1].revents != 0) handle_next(holdings);
      if (Clock::now() - checked < patience_ / 30) continue;
      checked = Clock::now();
      if (present_.size() + left_ < workers_ && checked - started > 2 * patience_) {
        throw PeerLost("a worker did not reach the parameter server at " + address());
      }
      for (const std::string& worker : present_) send(worker, "");
    }
    socket_.set(zmq::sockopt::linger, static_cast<int>(patience_.count()));
    traffic_.cpu_seconds = static_cast<double>(std::clock() - cpu_before) / CLOCKS_PER_SEC;
    return traffic_;
  }

 private:
  // ZeroMQ RFC 27.
  void admit() {
    constexpr size_t kPassword = 7;
    std::vector<zmq::message_t> asked;
    if (!zmq::recv_multipart(gate_, std::back_inserter(asked), zmq::recv_flags::dontwait)) return;
    const bool known =
        asked.size() > kPassword && is_same_secret(asked[kPassword].to_string_view(), token_);
    const zmq::const_buffer none;
    zmq::send_multipart(
        gate_,
        std::array{zmq::str_buffer("1.0"), zmq::const_buffer(asked[1].data(), asked[1].size()),
                   known ? zmq::str_buffer("200") : zmq::str_buffer("400"), none, none, none});
  }

  void handle_next(Holdings& holdings) {
    std::vector<zmq::message_t> parts;
    if (!zmq::recv_multipart(socket_, std::back_inserter(parts), zmq::recv_flags::dontwait)) return;
    const std::string worker = parts.front().to_string();
    traffic_.bytes_in += parts.back().size();
    MessageReader request(parts.back().to_string_view());
    answer_.bytes.clear();
    switch (const auto op = request.take<Op>()) {
      case Op::kJoin:
        present_.insert(worker);
        send(worker, "!");
        break;
      case Op::kMeet:
        if (request.take<uint8_t>() != 0 || met_ == 0) chosen_ = worker;
        if (++met_ < workers_) break;
        met_ = 0;
        for (const std::string& each : present_) send(each, each == chosen_ ? "1" : "0");
        break;
      case Op::kLeave:
        left_ += present_.erase(worker);
        send(worker, "!");
        break;
      default:
        holdings.handle(op, request, answer_);
        if (!answer_.bytes.empty()) send(worker, answer_.bytes);
    }
  }

  // An empty message only shows whether the worker is still connected.
  void send(const std::string& worker, std::string_view bytes) {
    try {
      zmq::send_multipart(socket_, std::array{zmq::buffer(worker), zmq::buffer(bytes)});
    } catch (const zmq::error_t&) {
      throw PeerLost(fmt::format("{} was lost", printable(worker)));
    }
    traffic_.bytes_out += bytes.size();
  }

  std::string token_;
  uint32_t workers_;
  std::chrono::milliseconds patience_;
  zmq::context_t context_;
  zmq::socket_t gate_;
  zmq::socket_t socket_;
  std::set<std::string> present_;
  uint32_t met_ = 0;
  std::string chosen_;
  uint32_t left_ = 0;
  MessageWriter answer_;
  Traffic traffic_;
};

Server::Server(const std::string& host, std::string token, uint32_t workers,
               std::chrono::milliseconds patience)
    : loop_(std::make_unique<Loop>(host, std::move(token), workers, patience)) {}

Server::~Server() = default;

std::string Server::address() const { return loop_->address(); }

Traffic Server::serve(Holdings& holdings) { return loop_->serve(holdings); }

}  // namespace tidemill::cluster
