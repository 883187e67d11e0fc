#include "serve/feature_routes.h"

#include <nlohmann/json.hpp>

#include "model/model_json.h"

namespace tidemill::serve {

std::vector<net::Route> FeatureRoutes::routes() {
  // Either may wait for Redis or for the disk.
  const auto slowly = [this](net::Reply (FeatureRoutes::*answer)(std::string_view)) {
    return [this, answer](net::Exchange& exchange) {
      exchange.offload([this, answer, &exchange](int /*thread*/) {
        try {
          return (this->*answer)(exchange.body());
        } catch (const Error&) {
          fail_request();
        }
      });
    };
  };
  return {{"POST", "/get-online-features", slowly(&FeatureRoutes::read)},
          {"POST", "/push", slowly(&FeatureRoutes::push)}};
}

net::Reply FeatureRoutes::read(std::string_view body) {
  return {200, features::answer_json(source_.read(project_, features::read_online_request(body)))};
}

net::Reply FeatureRoutes::push(std::string_view body) {
  const features::Push push = features::read_push(body);
  const features::Json report = log_.push(registry_.get(push.set), push, source_.store());
  // The rows are safe, so the client must not send them again.
  return {report.contains("online_problem") ? 202 : 200, model::to_text(report)};
}

}  // namespace tidemill::serve
