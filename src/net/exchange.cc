#include "net/exchange.h"

#include <spdlog/spdlog.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace tidemill::net {

Reply Exchange::failure(int status, std::string_view message) const {
  const nlohmann::json json = {{error_field(), message}, {"request_id", id()}};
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

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = text[at];
    if (byte == '%') {
      const std::string_view digits = text.substr(at + 1, 2);
      if (std::from_chars(digits.begin(), digits.end(), byte, 16).ptr - digits.begin() != 2) {
        throw HttpError(400, "a % in the URL must be followed by two hexadecimal digits");
      }
      at += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

std::optional<std::string> query_value(std::string_view query, std::string_view name) {
  for (const std::string_view pair : split(query, '&')) {
    if (!equal_ignoring_case(pair.substr(0, pair.find('=')), name)) continue;
    std::string value(pair.substr(std::min(name.size() + 1, pair.size())));
    std::ranges::replace(value, '+', ' ');
    return percent_decoded(value);
  }
  return std::nullopt;
}

}  // namespace tidemill::net
