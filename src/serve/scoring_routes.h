#pragma once

#include <vector>

#include "net/server.h"
#include "serve/catalog.h"

namespace tidemill::serve {

// `score` and `rank`. Requests to score that arrive together are scored as one batch, which makes
// none of them wait for more. Large requests, and those that look features up, go to the threads
// for slow work.
class ScoringRoutes {
 public:
  ScoringRoutes(const Catalog& catalog, FeatureSource& features, int threads)
      : catalog_(catalog), features_(features), waiting_(threads) {}

  std::vector<net::Route> routes();

 private:
  void take(Task task, net::Exchange& exchange);
  void score_waiting(int thread);
  void answer(Task task, std::span<net::Exchange* const> exchanges);
  void answer_slowly(Task task, net::Exchange& exchange);

  const Catalog& catalog_;
  FeatureSource& features_;
  // For each thread.
  std::vector<std::vector<net::Exchange*>> waiting_;
};

}  // namespace tidemill::serve
