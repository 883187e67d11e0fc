#pragma once

#include <memory>
#include <string>

#include "cluster/holdings.h"

namespace tidemill::cluster {

struct Traffic {
  uint64_t bytes_in = 0;
  uint64_t bytes_out = 0;
  // Of the whole process.
  double cpu_seconds = 0;
};

// A parameter server for one job. It takes only connections that have the job's token.
class Server {
 public:
  // Takes a free port of the IPv4 address `host`.
  Server(const std::string& host, std::string token, uint32_t workers,
         std::chrono::milliseconds patience = kPatience);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  std::string address() const;
  // Until every worker has left. Throws PeerLost for one that goes otherwise, or does not come.
  Traffic serve(Holdings& holdings);

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace tidemill::cluster
