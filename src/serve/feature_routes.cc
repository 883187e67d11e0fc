#include "serve/feature_routes.h"

#include <nlohmann/json.hpp>

#include "base/parallel.h"
#include "model/model_json.h"

namespace tidemill::serve {

FeatureRoutes::FeatureRoutes(FeatureSource& source, const std::string& home,
                             const std::string& project, int threads)
    : source_(source),
      registry_(home, project),
      log_(home),
      batcher_(source, project, available_cores()),
      arrived_(threads) {}

std::vector<net::Route> FeatureRoutes::routes() {
  return {{"POST", "/get-online-features", std::bind_front(&FeatureRoutes::read, this)},
          {"POST", "/push", [this](net::Exchange& exchange) {
             exchange.offload([this, &exchange](int /*thread*/) { return push(exchange.body()); });
           }}};
}

void FeatureRoutes::read(net::Exchange& exchange) {
  constexpr size_t kSmallBody = 16 << 10;
  if (exchange.body().size() > kSmallBody) {
    exchange.offload(
        [this, &exchange](int /*thread*/) { return batcher_.answer(exchange.body()); });
    return;
  }
  std::vector<net::Exchange*>& arrived = arrived_[exchange.thread()];
  if (arrived.empty()) {
    exchange.defer([this, &arrived] { batcher_.add(std::exchange(arrived, {})); });
  }
  arrived.push_back(&exchange);
}

net::Reply FeatureRoutes::push(std::string_view body) {
  try {
    const features::Push push = features::read_push(body);
    const features::Json report = log_.push(registry_.get(push.set), push, source_.store());
    // The rows are safe, so the client must not send them again.
    return {report.contains("online_problem") ? 202 : 200, model::to_text(report)};
  } catch (const Error&) {
    fail_request();
  }
}

}  // namespace tidemill::serve
