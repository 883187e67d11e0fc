#include "net/exchange.h"

#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

namespace tidemill::net {

Reply Exchange::failure(int status, std::string_view message) const {
  const nlohmann::json json = {{"error", message}, {"request_id", id()}};
  return {status, json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)};
}

Reply Exchange::failure() const {
  try {
    throw;
  } catch (const HttpError& error) {
    return failure(error.status(), error.what());
  } catch (const std::exception& error) {
    spdlog::error("Request {} failed: {}", id(), error.what());
    return failure(500, "the server failed; its log has the cause under this request's id");
  }
}

}  // namespace tidemill::net
