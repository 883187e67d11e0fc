#include "features/redis_connection.h"

#include <curl/curl.h>
#include <fmt/format.h>
#include <poll.h>

#include <array>

#include "base/environment.h"
#include "base/text.h"
#include "features/online_store.h"

namespace tidemill::features {
namespace {

constexpr long kPatienceSeconds = 5;

// As redis-py names them.
const std::map<std::string, CURLoption> kFileOptions = {{"ssl_ca_certs", CURLOPT_CAINFO},
                                                        {"ssl_certfile", CURLOPT_SSLCERT},
                                                        {"ssl_keyfile", CURLOPT_SSLKEY}};

}  // namespace

RedisAddress::RedisAddress(const std::string& url) : tls(url.starts_with("rediss")) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  // No message quotes it, since it may have a password.
  const auto refuse = [] {
    fail(
        "the online store's URL must be redis://[[user]:password@]host[:port][/database], with "
        "signs in the password percent-encoded; rediss:// also takes ?ssl_ca_certs=, ssl_certfile= "
        "and ssl_keyfile=");
  };
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), CURLU_NON_SUPPORT_SCHEME) != 0) {
    refuse();
  }
  const auto part = [&](CURLUPart which, const std::string& otherwise) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_URLDECODE);
    const std::unique_ptr<char, decltype(&curl_free)> owned(text, curl_free);
    return text != nullptr && *text != '\0' ? text : otherwise;
  };
  host = part(CURLUPART_HOST, "") + ":" + part(CURLUPART_PORT, "6379");
  user = part(CURLUPART_USER, "");
  password = part(CURLUPART_PASSWORD, environment("TIDEMILL_REDIS_PASSWORD").value_or(""));
  database = part(CURLUPART_PATH, "/").substr(1);
  if (!database.empty() && !all_digits(database)) refuse();
  const std::string query = part(CURLUPART_QUERY, "");
  for (const std::string_view setting : split(query, '&')) {
    if (setting.empty()) continue;
    const std::string name(setting.substr(0, setting.find('=')));
    if (!tls || !kFileOptions.contains(name) || name == setting) refuse();
    files[name] = setting.substr(name.size() + 1);
  }
}

RedisConnection::RedisConnection(const RedisAddress& address)
    : address_(address),
      transfer_(curl_easy_init(), curl_easy_cleanup),
      reader_(redisReaderCreate(), redisReaderFree) {
  const auto set = [&](CURLoption option, auto value) {
    curl_easy_setopt(transfer_.get(), option, value);
  };
  std::array<char, CURL_ERROR_SIZE> error{};
  set(CURLOPT_URL, ((address.tls ? "https://" : "http://") + address.host).c_str());
  for (const auto& [name, path] : address.files) set(kFileOptions.at(name), path.c_str());
  set(CURLOPT_CONNECT_ONLY, 1L);
  set(CURLOPT_SSL_ENABLE_ALPN, 0L);
  set(CURLOPT_PROXY, "");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_TCP_KEEPALIVE, 1L);
  set(CURLOPT_CONNECTTIMEOUT, kPatienceSeconds);
  set(CURLOPT_ERRORBUFFER, error.data());
  const CURLcode result = curl_easy_perform(transfer_.get());
  set(CURLOPT_ERRORBUFFER, nullptr);
  if (result != CURLE_OK) fail_with(error[0] != '\0' ? error.data() : curl_easy_strerror(result));
  curl_easy_getinfo(transfer_.get(), CURLINFO_ACTIVESOCKET, &socket_);
  if (!address.password.empty()) {
    send({"AUTH", address.user.empty() ? std::string_view("default") : address.user,
          address.password});
    receive();
  }
  if (!address.database.empty()) {
    send({"SELECT", address.database});
    receive();
  }
}

void RedisConnection::send(std::span<const std::string_view> command) {
  const auto header = [&](char kind, size_t size) {
    const fmt::format_int digits(size);
    (unsent_ += kind).append(digits.data(), digits.size()) += "\r\n";
  };
  header('*', command.size());
  for (const std::string_view word : command) {
    header('$', word.size());
    (unsent_ += word) += "\r\n";
  }
}

void RedisConnection::flush() {
  for (size_t done = 0, sent = 0; done < unsent_.size(); done += sent) {
    sent = 0;
    const CURLcode result =
        curl_easy_send(transfer_.get(), &unsent_[done], unsent_.size() - done, &sent);
    if (result == CURLE_AGAIN) {
      wait_for(POLLOUT);
    } else if (result != CURLE_OK) {
      fail_with(curl_easy_strerror(result));
    }
  }
  unsent_.clear();
}

RedisConnection::Reply RedisConnection::receive() {
  const bool has_asked = !unsent_.empty();
  flush();
  if (has_asked && !address_.tls) wait_for(POLLIN);
  void* parsed = nullptr;
  while (redisReaderGetReply(reader_.get(), &parsed) == REDIS_OK && parsed == nullptr) {
    size_t size = 0;
    const CURLcode result =
        curl_easy_recv(transfer_.get(), received_.data(), received_.size(), &size);
    if (result == CURLE_AGAIN) {
      wait_for(POLLIN);
    } else if (result != CURLE_OK || size == 0) {
      fail_with("it closed the connection");
    }
    redisReaderFeed(reader_.get(), received_.data(), size);
  }
  if (parsed == nullptr) fail_with("its answer is not that of a Redis");
  Reply reply(static_cast<redisReply*>(parsed), freeReplyObject);
  if (reply->type == REDIS_REPLY_ERROR) {
    // Such an answer quotes the arguments.
    const std::string_view message(reply->str, reply->len);
    fail_with(message.substr(0, message.find(", with args")));
  }
  return reply;
}

void RedisConnection::wait_for(short events) const {
  pollfd waiting = {socket_, events};
  if (poll(&waiting, 1, 1000 * kPatienceSeconds) == 0) {
    fail_with(fmt::format("no answer within {} s", kPatienceSeconds));
  }
}

void RedisConnection::fail_with(std::string_view cause) const {
  throw Unavailable(fmt::format("Redis at {}: {}", address_.host, cause));
}

bool RedisConnection::was_closed() {
  pollfd waiting = {socket_, POLLIN | POLLRDHUP};
  return poll(&waiting, 1, 0) != 0;
}

}  // namespace tidemill::features
