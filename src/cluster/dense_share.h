#pragma once

#include <span>
#include <vector>

#include "cluster/link.h"
#include "model/network.h"

namespace tidemill::cluster {

// Keeps the workers' copies of the dense weights together. Each steps its own, and now and then
// sends the servers how far it has moved, to get back how far all have. Sending a gradient at each
// step could cost more than computing it.
class DenseShare {
 public:
  // All workers must start from the same weights.
  DenseShare(Link& link, model::DenseLayers& layers, uint32_t batch_size);

  void after_step();
  // Sends and receives, and waits for that.
  void settle();

 private:
  void send();
  void receive();
  std::span<float> part_of(uint32_t server);

  Link& link_;
  model::DenseLayers& layers_;
  std::vector<std::span<float>> weights_;
  std::vector<float> origin_;
  // The weights, but for this worker's steps since it last sent.
  std::vector<float> base_;
  std::vector<float> moves_;
  std::vector<Link::Ticket> tickets_;
  // In steps.
  uint64_t longest_interval_ = 1;
  uint64_t interval_ = 1;
  uint64_t steps_ = 0;
  uint64_t due_ = 1;
};

}  // namespace tidemill::cluster
