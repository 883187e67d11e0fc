#include "cluster/dense_share.h"

#include <algorithm>
#include <cmath>

namespace tidemill::cluster {
namespace {

// Sending then costs about as much as the embeddings of a row do.
constexpr uint64_t kWeightsForARow = 512;

// Workers that all correct one error together overshoot it, the more the later they hear of it.
float share_of_move(uint32_t workers, uint64_t interval) {
  const float harmless_workers = std::max(2.0F, 8 / static_cast<float>(interval));
  return std::min(1.0F, std::sqrt(harmless_workers / static_cast<float>(workers)));
}

}  // namespace

DenseShare::DenseShare(Link& link, model::DenseLayers& layers, uint32_t batch_size)
    : link_(link), layers_(layers), weights_(layers.weights()) {
  for (const std::span<float> tensor : weights_) {
    origin_.insert(origin_.end(), tensor.begin(), tensor.end());
  }
  longest_interval_ = origin_.size() / (kWeightsForARow * batch_size) + 1;
  base_ = origin_;
  moves_.resize(origin_.size());
}

void DenseShare::after_step() {
  receive();
  if (++steps_ < due_) return;
  send();
  // Early steps are large.
  interval_ = std::clamp<uint64_t>(steps_ / 8, 1, longest_interval_);
  due_ += interval_;
}

void DenseShare::settle() {
  receive();
  send();
  receive();
}

std::span<float> DenseShare::part_of(uint32_t server) {
  const size_t first = moves_.size() * server / link_.servers();
  return std::span(moves_).subspan(first, moves_.size() * (server + 1) / link_.servers() - first);
}

void DenseShare::send() {
  const float share = share_of_move(link_.workers(), interval_);
  for (size_t at = 0; const std::span<float> tensor : weights_) {
    for (const float weight : tensor) {
      moves_[at] = share * (weight - base_[at]);
      base_[at++] = weight;
    }
  }
  thread_local MessageWriter request;
  for (uint32_t server = 0; server < link_.servers(); ++server) {
    const std::span<float> part = part_of(server);
    if (part.empty()) continue;
    request.bytes.clear();
    request.put(Op::kMoveDense);
    request.put_all(part.data(), part.size());
    tickets_.push_back(link_.ask(server, request));
  }
}

void DenseShare::receive() {
  if (tickets_.empty()) return;
  for (const Link::Ticket ticket : std::exchange(tickets_, {})) {
    const std::span<float> part = part_of(ticket.server);
    MessageReader(link_.await(ticket)).take_into(part.data(), part.size());
  }
  for (size_t at = 0; const std::span<float> tensor : weights_) {
    for (float& weight : tensor) {
      const float shared = origin_[at] + moves_[at];
      weight = shared + (weight - base_[at]);
      base_[at++] = shared;
    }
  }
  layers_.weights_changed();
}

}  // namespace tidemill::cluster
