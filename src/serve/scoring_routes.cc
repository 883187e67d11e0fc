#include "serve/scoring_routes.h"

#include <algorithm>

namespace tidemill::serve {
namespace {

constexpr Limits kLimits = {.rows = 10'000, .values = 5'000'000};
// What is answered on a connection's own thread.
constexpr Limits kSmall = {.rows = 500, .values = 50'000};
constexpr size_t kSmallBody = 256 << 10;

}  // namespace

std::vector<net::Route> ScoringRoutes::routes() {
  return {
      {"POST", "/v1/models/{name}/score",
       std::bind_front(&ScoringRoutes::take, this, Task::kScore)},
      {"POST", "/v1/models/{name}/rank", std::bind_front(&ScoringRoutes::take, this, Task::kRank)}};
}

void ScoringRoutes::take(Task task, net::Exchange& exchange) {
  if (exchange.body().size() > kSmallBody) {
    answer_slowly(task, exchange);
  } else if (task == Task::kRank) {
    answer(task, std::array{&exchange});
  } else {
    const int thread = exchange.thread();
    if (waiting_[thread].empty()) exchange.defer([this, thread] { score_waiting(thread); });
    waiting_[thread].push_back(&exchange);
  }
}

void ScoringRoutes::score_waiting(int thread) {
  std::vector<net::Exchange*>& waiting = waiting_[thread];
  for (auto first = waiting.begin(); first != waiting.end();) {
    const auto end = std::partition(first + 1, waiting.end(), [&](const net::Exchange* other) {
      return other->parameter() == (*first)->parameter();
    });
    answer(Task::kScore, {first, end});
    first = end;
  }
  waiting.clear();
}

void ScoringRoutes::answer(Task task, std::span<net::Exchange* const> exchanges) {
  for (size_t taken = 0; !exchanges.empty(); exchanges = exchanges.subspan(taken)) {
    net::Exchange& first = *exchanges.front();
    std::vector<net::Reply> replies;
    try {
      taken = 1;
      replies = catalog_.find(first.parameter())
                    ->answer(task, exchanges, first.thread(), kSmall, nullptr, taken);
    } catch (const std::exception&) {
      if (taken == 1) replies = {first.failure()};
    }
    if (replies.empty()) {
      // One of them is at fault, and the others must not pay for it.
      for (size_t i = 0; i < taken; ++i) answer(task, exchanges.subspan(i, 1));
    } else if (replies.front().status == 413) {
      answer_slowly(task, first);
    } else {
      for (size_t i = 0; i < taken; ++i) exchanges[i]->reply(replies[i]);
    }
  }
}

void ScoringRoutes::answer_slowly(Task task, net::Exchange& exchange) {
  exchange.offload([this, task, &exchange](int thread) {
    size_t taken = 0;
    return catalog_.find(exchange.parameter())
        ->answer(task, std::array{&exchange}, thread, kLimits, &features_, taken)
        .front();
  });
}

}  // namespace tidemill::serve
