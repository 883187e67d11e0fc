#pragma once

#include <vector>

#include "events/finder.h"
#include "net/server.h"
#include "serve/event_committer.h"
#include "serve/event_stats.h"

namespace tidemill::serve {

// PredictionIO's event API.
class EventRoutes {
 public:
  EventRoutes(events::Store& store, EventCommitter& committer, EventStats& stats, size_t max_batch)
      : store_(store), committer_(committer), stats_(stats), max_batch_(max_batch) {}

  std::vector<net::Route> routes();

 private:
  // A request whose key is right. It has no log if its channel has never had an event.
  struct Access {
    const net::Exchange& request;
    events::Database& database;
    events::Grant grant;
    std::optional<int64_t> log;
  };
  using Handler = net::Reply (EventRoutes::*)(const Access&);

  void post(bool batch, net::Exchange& exchange);
  net::Reply answer_post(bool batch, const net::Exchange& exchange, const Submission& sent);
  void offload(Handler handler, net::Exchange& exchange);
  net::Reply get_event(const Access& access);
  net::Reply delete_event(const Access& access);
  net::Reply get_events(const Access& access);
  net::Reply get_stats(const Access& access);
  std::optional<events::Found> find_by_id(const Access& access);

  events::Store& store_;
  EventCommitter& committer_;
  EventStats& stats_;
  size_t max_batch_;
  events::Finder finder_;
};

}  // namespace tidemill::serve
