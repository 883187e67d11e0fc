#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "net/exchange.h"
#include "serve/feature_source.h"

namespace tidemill::serve {

// Answers /get-online-features on threads of its own. Requests that wait together share one trip to
// the store, which would otherwise cost more than all else. Thread-safe.
class FeatureBatcher {
 public:
  FeatureBatcher(FeatureSource& source, std::string project, int threads);

  // On the exchanges' own thread.
  void add(std::span<net::Exchange* const> exchanges);
  // One alone, on this thread.
  net::Reply answer(std::string_view body);

 private:
  void run(const std::stop_token& stop);
  void answer_together(std::span<net::Exchange* const> exchanges);

  FeatureSource& source_;
  std::string project_;
  std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::deque<net::Exchange*> waiting_;
  std::vector<std::jthread> threads_;
};

}  // namespace tidemill::serve
