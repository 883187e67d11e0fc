#include "cluster/sharded_table.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

namespace tidemill::cluster {
namespace {

using sparse::Bags;
using sparse::KeyBatch;

// The keys of a batch that one server holds.
struct Route {
  struct Group {
    uint32_t feature;
    uint32_t end;
  };

  std::vector<Group> groups;
  // Within their features.
  std::vector<uint32_t> places;

  template <class Visit>
  void for_each_group(Visit visit) const {
    uint32_t start = 0;
    for (const Group& group : groups) {
      visit(group.feature, std::span(places).subspan(start, group.end - start));
      start = group.end;
    }
  }
};

std::vector<Route> routes_of(const KeyBatch& keys, uint32_t servers) {
  std::vector<Route> routes(servers);
  for (uint32_t f = 0; f < keys.features.size(); ++f) {
    const std::vector<uint64_t>& own = keys.features[f].keys;
    for (uint32_t place = 0; place < own.size(); ++place) {
      routes[sparse::Shard::index_of(own[place], servers)].places.push_back(place);
    }
    for (Route& route : routes) {
      const auto end = static_cast<uint32_t>(route.places.size());
      if (end > (route.groups.empty() ? 0 : route.groups.back().end)) {
        route.groups.push_back({f, end});
      }
    }
  }
  return routes;
}

// A key that a batch met once has hardly moved, so the others' change adds to its own. One that it
// met often has gone where its rows want it, as the others' copies have, and a sum would overshoot.
float share_of_others(uint32_t times) {
  constexpr float kTimesForHalf = 100;
  return kTimesForHalf / (kTimesForHalf + static_cast<float>(times));
}

// Adam's squares decay, so a blend of them could be negative.
bool can_blend(const HeldTable& held) {
  return std::ranges::none_of(held.segments, [](const auto& segment) {
    return segment.second.kind == sparse::Updater::Kind::kAdam;
  });
}

class ShardedTable final : public sparse::RemoteTable {
 public:
  ShardedTable(std::shared_ptr<Link> link, uint32_t number, const HeldTable& held)
      : link_(std::move(link)),
        number_(number),
        hollow_(*held.table),
        floats_(held.lent_floats()),
        blends_(link_->workers() > 1 && can_blend(held)) {}

  size_t space_count() const override { return hollow_.space_count(); }
  sparse::SpaceSize size_of(size_t space) const override { return hollow_.size_of(space); }

  void expect(std::shared_ptr<const Bags> bags) override {
    const std::scoped_lock lock(mutex_);
    expected_ = std::move(bags);
  }

  void pull(const Bags& bags, bool adding, sparse::BorrowedRows& rows) const override {
    const Asked asked = ask_now_and_next(bags, adding);
    rows.floats.resize(size_t{bags.distinct_count} * floats_);
    rows.found.resize(bags.distinct.features.size());
    for (size_t f = 0; f < rows.found.size(); ++f) {
      rows.found[f].rows.assign(bags.distinct.features[f].size(), nullptr);
      rows.found[f].unseen = 0;
    }
    std::vector<uint8_t> has_row;
    for (const Link::Ticket ticket : asked.tickets) {
      const std::string bytes = link_->await(ticket);
      MessageReader answer(bytes);
      asked.routes[ticket.server].for_each_group([&](uint32_t f, std::span<const uint32_t> places) {
        rows.found[f].unseen += answer.take<uint32_t>();
        answer.take_all(has_row, places.size());
        for (size_t i = 0; i < places.size(); ++i) {
          if (has_row[i] == 0) continue;
          float* const row = &rows.floats[(size_t{bags.first_numbers[f]} + places[i]) * floats_];
          answer.take_into(rows.found[f].rows[places[i]] = row, floats_);
        }
      });
    }
  }

  void step(const sparse::KeyGradients& gradients) override {
    tell(gradients.may_repeat ? Op::kStepRepeated : Op::kStep, gradients.keys,
         [&](MessageWriter& request, uint32_t f, std::span<const uint32_t> places) {
           for (const size_t place : places) {
             request.put_all(gradients.firsts[f] + place * floats_, floats_);
           }
         });
  }

  void give_back(const Bags& bags, std::span<const float> before,
                 std::span<const float> after) override {
    std::vector<float> row(floats_);
    tell(Op::kGiveBack, bags.distinct,
         [&](MessageWriter& request, uint32_t f, std::span<const uint32_t> places) {
           const auto share = [&](size_t place) {
             return blends_ ? share_of_others(bags.distinct.features[f].times[place]) : 0;
           };
           for (const size_t place : places) request.put(share(place));
           for (const size_t place : places) {
             const size_t at = (bags.first_numbers[f] + place) * floats_;
             const float factor = share(place);
             for (size_t i = 0; i < floats_; ++i) row[i] = after[at + i] - factor * before[at + i];
             request.put_all(row.data(), floats_);
           }
         });
  }

 private:
  struct Asked {
    bool adding;
    std::vector<Route> routes;
    std::vector<Link::Ticket> tickets;
  };

  // `more` adds what follows the keys of a group.
  template <class More>
  const MessageWriter& request_for(Op op, const KeyBatch& keys, const Route& route,
                                   More more) const {
    thread_local MessageWriter request;
    request.bytes.clear();
    request.put(op);
    request.put(number_);
    route.for_each_group([&](uint32_t f, std::span<const uint32_t> places) {
      request.put(keys.features[f].space);
      request.put(static_cast<uint32_t>(places.size()));
      request.put_some(keys.features[f].keys.data(), places);
      more(request, f, places);
    });
    return request;
  }

  template <class More>
  void tell(Op op, const KeyBatch& keys, More more) const {
    for (uint32_t server = 0; const Route& route : routes_of(keys, link_->servers())) {
      if (!route.places.empty()) link_->tell(server, request_for(op, keys, route, more));
      ++server;
    }
  }

  Asked ask(const KeyBatch& keys, bool adding) const {
    Asked asked{adding, routes_of(keys, link_->servers())};
    const auto times = [&](MessageWriter& request, uint32_t f, std::span<const uint32_t> places) {
      if (adding) request.put_some(keys.features[f].times.data(), places);
    };
    for (uint32_t server = 0; server < asked.routes.size(); ++server) {
      if (asked.routes[server].places.empty()) continue;
      const Op op = adding ? Op::kFindOrAdd : Op::kFind;
      asked.tickets.push_back(
          link_->ask(server, request_for(op, keys, asked.routes[server], times)));
    }
    return asked;
  }

  Asked ask_now_and_next(const Bags& bags, bool adding) const {
    const std::scoped_lock lock(mutex_);
    std::optional<Asked> now;
    if (ahead_bags_.get() == &bags && ahead_ && ahead_->adding == adding) {
      now = std::exchange(ahead_, std::nullopt);
    }
    if (!now) now = ask(bags.distinct, adding);
    if (expected_ && expected_.get() != &bags) {
      if (ahead_) {
        for (const Link::Ticket unused : ahead_->tickets) link_->await(unused);
      }
      ahead_bags_ = std::move(expected_);
      ahead_ = ask(ahead_bags_->distinct, adding);
    }
    return std::move(*now);
  }

  std::shared_ptr<Link> link_;
  uint32_t number_;
  const sparse::Table& hollow_;
  size_t floats_;
  bool blends_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Bags> expected_;
  mutable std::shared_ptr<const Bags> ahead_bags_;
  mutable std::optional<Asked> ahead_;
};

}  // namespace

std::shared_ptr<sparse::RemoteTable> sharded_table(std::shared_ptr<Link> link, uint32_t number,
                                                   const HeldTable& held) {
  return std::make_shared<ShardedTable>(std::move(link), number, held);
}

}  // namespace tidemill::cluster
