#include "cluster/link.h"

#include <map>
#include <mutex>
#include <utility>

#include "cluster/sockets.h"

namespace tidemill::cluster {
namespace {

struct Connection {
  std::string address;
  zmq::socket_t socket;
  uint64_t asked = 0;
  uint64_t answered = 0;
  std::map<uint64_t, zmq::message_t> answers;

  [[noreturn]] void fail_lost() const {
    throw PeerLost(answered == 0 ? "the parameter server at " + address +
                                       " is out of reach, or is another job's"
                                 : "the parameter server at " + address + " was lost");
  }

  // Only the first may wait, for the connection to be made.
  void send(const std::string& bytes) {
    if (std::cmp_greater(bytes.size(), kMaxMessageBytes)) {
      fail("a batch needs a message of over 2 GB; lower batch_size, or add servers");
    }
    const auto flags = asked == 0 ? zmq::send_flags::none : zmq::send_flags::dontwait;
    if (!socket.send(zmq::buffer(bytes), flags)) fail_lost();
  }

  void receive() {
    const bool connected = (socket.get(zmq::sockopt::events) & ZMQ_POLLOUT) != 0;
    zmq::message_t message;
    if (socket.recv(message, zmq::recv_flags::dontwait)) {
      if (!message.empty()) answers[answered++] = std::move(message);
      return;
    }
    if (!connected) fail_lost();
    zmq_pollitem_t input{socket.handle(), 0, ZMQ_POLLIN, 0};
    await_input({&input, 1});
  }
};

}  // namespace

struct Link::Connections {
  zmq::context_t context;
  std::mutex mutex;
  std::vector<Connection> all;
};

Link::Link(const std::vector<std::string>& addresses, const std::string& token, uint32_t rank,
           uint32_t workers, std::chrono::milliseconds patience)
    : workers_(workers), connections_(std::make_unique<Connections>()) {
  for (const std::string& address : addresses) {
    zmq::socket_t socket = new_socket(connections_->context, zmq::socket_type::dealer, patience);
    socket.set(zmq::sockopt::routing_id, fmt::format("worker {}", rank));
    socket.set(zmq::sockopt::plain_username, "worker");
    socket.set(zmq::sockopt::plain_password, token);
    socket.set(zmq::sockopt::sndtimeo, static_cast<int>(patience.count()));
    // A new connection would hide that requests were lost with the old one.
    socket.set(zmq::sockopt::reconnect_ivl, -1);
    socket.set(zmq::sockopt::immediate, 1);
    socket.connect(address);
    connections_->all.push_back({address, std::move(socket)});
  }
  for (const Ticket ticket : ask_all(Op::kJoin)) await(ticket);
}

Link::~Link() = default;

uint32_t Link::servers() const { return connections_->all.size(); }

void Link::tell(uint32_t server, const MessageWriter& request) {
  const std::scoped_lock lock(connections_->mutex);
  connections_->all[server].send(request.bytes);
}

Link::Ticket Link::ask(uint32_t server, const MessageWriter& request) {
  const std::scoped_lock lock(connections_->mutex);
  Connection& connection = connections_->all[server];
  connection.send(request.bytes);
  return {server, connection.asked++};
}

std::string Link::await(Ticket ticket) {
  const std::scoped_lock lock(connections_->mutex);
  Connection& connection = connections_->all[ticket.server];
  while (connection.answered <= ticket.number) connection.receive();
  return connection.answers.extract(ticket.number).mapped().to_string();
}

std::vector<Link::Ticket> Link::ask_all(Op op, bool flag) {
  MessageWriter request;
  request.put(op);
  request.put(flag);
  std::vector<Ticket> tickets(servers());
  for (uint32_t server = 0; server < servers(); ++server) tickets[server] = ask(server, request);
  return tickets;
}

bool Link::meet(bool is_candidate) {
  bool is_chosen = false;
  for (const Ticket ticket : ask_all(Op::kMeet, is_candidate)) is_chosen = await(ticket) == "1";
  return is_chosen;
}

void Link::leave() {
  for (const Ticket ticket : ask_all(Op::kLeave)) {
    try {
      await(ticket);
    } catch (const PeerLost&) {  // NOLINT(bugprone-empty-catch)
      // A server ends when its last worker leaves, and ZeroMQ may then drop the unread answer.
    }
  }
}

}  // namespace tidemill::cluster
