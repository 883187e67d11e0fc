#include <arrow/result.h>
#include <arrow/util/base64.h>

#include <nlohmann/json.hpp>

#include "base/arrow_status.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/pause.h"
#include "base/text.h"
#include "model/model_json.h"
#include "net/client.h"
#include "net/secret.h"
#include "registry/store.h"

namespace tidemill::registry {
namespace {

// How long a blocking query waits. A hung agent is noticed a few seconds later.
constexpr std::chrono::seconds kWait(10);

// A key for each name. The exports stay where they are. Settings come from the environment
// variables that Consul's own command line reads.
class ConsulStore final : public Store {
 public:
  explicit ConsulStore(std::string_view address) {
    if (address.find_first_of("@?#") != std::string_view::npos) {
      fail(
          "a consul:// URL has only a host, a port and a prefix; put a token in CONSUL_HTTP_TOKEN");
    }
    std::vector<std::string_view> steps = split(address, '/');
    std::string host(steps.front());
    std::erase(steps, "");
    if (host.empty() || steps.size() < 2) fail("name Consul as consul://host:port/prefix");
    if (host.find(':') == std::string::npos || host.ends_with(']')) host += ":8500";
    const std::string tls = lower(environment("CONSUL_HTTP_SSL").value_or(""));
    const bool secure = tls == "true" || tls == "1" || tls == "t";
    url_ = fmt::format("{}://{}/v1/kv/", secure ? "https" : "http", host);
    for (const std::string_view step : std::span(steps).subspan(1)) {
      if (step == "." || step == "..") fail("a Consul prefix cannot have {} in it", quote(step));
      prefix_ += std::string(step) + "/";
      url_ += net::percent_encoded(step) + "/";
    }
    name_ = fmt::format("consul://{}/{}", host, prefix_.substr(0, prefix_.size() - 1));
  }

  std::string name() const override { return name_; }

  Stored read(const std::string& name) const override {
    const std::vector<Pair> pairs = pairs_of(ask({.url = url_ + name + "?consistent"}));
    // For a check-and-set, 0 means that the key must not exist.
    if (pairs.empty()) return {std::nullopt, "0"};
    return {parse_entry(pairs[0].value, name, name_ + "/" + name), pairs[0].revision};
  }

  bool replace(Entry& entry, const std::string& revision, const Addition* addition) override {
    if (addition != nullptr) {
      addition->generation.pin();
      entry.history.back().path = addition->generation.folder().identity() + "/";
    }
    const net::Answer answer = ask({.method = "PUT",
                                    .url = url_ + entry.name + "?cas=" + revision,
                                    .body = model::to_text(entry_to_json(entry))});
    const std::string_view done = trim(answer.body);
    if (done != "true" && done != "false") fail("{} did not answer as Consul does", name_);
    return done == "true";
  }

  Listing watch(const std::stop_token& stop) override {
    // After a failure the next query returns at once, which shows that Consul is back.
    const uint64_t after = std::exchange(index_, 0);
    if (after > 0) pause_for(std::chrono::milliseconds(20), stop);
    net::Answer answer =
        ask({.url = fmt::format("{}?recurse&index={}&wait={}s", url_, after, kWait.count()),
             .deadline = kWait + std::chrono::seconds(5)},
            stop);
    Listing listing;
    for (const Pair& pair : pairs_of(answer)) {
      const std::string name = pair.key.substr(std::min(prefix_.size(), pair.key.size()));
      if (!is_name(name)) continue;
      try {
        listing[name] = {parse_entry(pair.value, name, name_ + "/" + name)};
      } catch (const Error& error) {
        listing[name].problem = error.what();
      }
    }
    // Consul's manual: start again if the index goes back, and never wait on 0.
    const auto index =
        static_cast<uint64_t>(parse_number(answer.headers["x-consul-index"]).value_or(0));
    index_ = index < after ? 1 : std::max<uint64_t>(index, 1);
    return listing;
  }

  io::Location folder_of(const std::string& /*name*/, const Release& release) const override {
    return io::Location(release.path);
  }

 private:
  struct Pair {
    std::string key;
    std::string value;
    std::string revision;
  };

  net::Answer ask(net::Call call, const std::stop_token& stop = {}) const {
    // Read each time, since a token's file may be renewed.
    const std::string token =
        net::read_token(environment("CONSUL_HTTP_TOKEN_FILE"), "CONSUL_HTTP_TOKEN");
    if (!token.empty()) call.headers.push_back("X-Consul-Token: " + token);
    call.tls = {environment("CONSUL_CACERT"), environment("CONSUL_CLIENT_CERT"),
                environment("CONSUL_CLIENT_KEY")};
    net::Answer answer;
    try {
      answer = net::send(call, stop);
    } catch (const Error& error) {
      fail("cannot reach {}: {}", name_, error.what());
    }
    if (answer.status == 401 || answer.status == 403) {
      fail("{} denies {}; set an ACL token that may {} this prefix in CONSUL_HTTP_TOKEN", name_,
           token.empty() ? "access without a token" : "this token",
           call.method == "GET" ? "read" : "write");
    }
    const bool no_key = answer.status == 404 && answer.headers.contains("x-consul-index");
    if (answer.status != 200 && !no_key) {
      fail("{} answered {}: {}", name_, answer.status, printable(trim(answer.body)));
    }
    return answer;
  }

  std::vector<Pair> pairs_of(const net::Answer& answer) const {
    std::vector<Pair> pairs;
    if (answer.status == 404) return pairs;
    try {
      for (const Json& pair : Json::parse(answer.body)) {
        const Json& value = pair.at("Value");
        pairs.push_back(
            {pair.at("Key"),
             unwrap(arrow::util::base64_decode(value.is_null() ? "" : value.get<std::string>()),
                    name_),
             std::to_string(pair.at("ModifyIndex").get<uint64_t>())});
      }
    } catch (const Json::exception&) {
      fail("{} did not answer as Consul does", name_);
    }
    return pairs;
  }

  std::string name_;
  // Both end in "/".
  std::string prefix_;
  std::string url_;
  uint64_t index_ = 0;
};

}  // namespace

std::unique_ptr<Store> open_consul_store(std::string_view address) {
  return std::make_unique<ConsulStore>(address);
}

}  // namespace tidemill::registry
