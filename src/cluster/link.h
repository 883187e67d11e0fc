#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cluster/messages.h"

namespace tidemill::cluster {

// A worker's connections to the job's servers. Each server handles its requests in order. Any call
// may throw PeerLost. Thread-safe.
class Link {
 public:
  struct Ticket {
    uint32_t server = 0;
    uint64_t number = 0;
  };

  // Server i holds shard i.
  Link(const std::vector<std::string>& addresses, const std::string& token, uint32_t rank,
       uint32_t workers, std::chrono::milliseconds patience = kPatience);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  uint32_t servers() const;
  uint32_t workers() const { return workers_; }

  // Neither waits.
  void tell(uint32_t server, const MessageWriter& request);
  Ticket ask(uint32_t server, const MessageWriter& request);
  // Once for each ticket, in any order.
  std::string await(Ticket ticket);

  // Returns when every worker has called it, and all that they sent has been applied.
  // It is true for one of them: the last candidate, if there is any.
  bool meet(bool is_candidate = false);
  void leave();

 private:
  struct Connections;

  std::vector<Ticket> ask_all(Op op, bool flag = false);

  uint32_t workers_;
  std::unique_ptr<Connections> connections_;
};

}  // namespace tidemill::cluster
