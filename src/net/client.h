#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

namespace tidemill::net {

struct Tls {
  // Paths of PEM files. Without `authority`, the system's certificates are trusted.
  std::optional<std::string> authority;
  std::optional<std::string> certificate;
  std::optional<std::string> key;
};

struct Call {
  std::string method = "GET";
  std::string url;
  // "Name: value"
  std::vector<std::string> headers;
  std::string body;
  std::chrono::seconds deadline{15};
  Tls tls;
};

struct Answer {
  long status = 0;
  // By their names in lower case.
  std::map<std::string, std::string> headers;
  std::string body;
};

// Fails if no answer comes. Follows no redirect and uses no proxy, so that a token reaches only the
// host that was named. Thread-safe.
Answer send(const Call& call, const std::stop_token& stop = {});

// For one step of a URL's path.
std::string percent_encoded(std::string_view text);

}  // namespace tidemill::net
