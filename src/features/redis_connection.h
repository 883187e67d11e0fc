#pragma once

#include <hiredis/hiredis.h>

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace tidemill::features {

// redis://[[user]:password@]host[:port][/database], or rediss:// for TLS.
struct RedisAddress {
  explicit RedisAddress(const std::string& url);

  bool tls = false;
  // With its port. It has no secret.
  std::string host;
  std::string user;
  std::string password;
  std::string database;
  std::map<std::string, std::string> files;
};

// hiredis parses replies, and libcurl connects, since Debian's hiredis has no TLS. Failures are
// Unavailable, and after one it must not be used again. Not thread-safe.
class RedisConnection {
 public:
  using Reply = std::unique_ptr<redisReply, void (*)(void*)>;

  // The address must outlive it.
  explicit RedisConnection(const RedisAddress& address);

  // It leaves with the next receive().
  void send(std::span<const std::string_view> command);
  void send(std::initializer_list<std::string_view> command) {
    send({command.begin(), command.end()});
  }
  Reply receive();
  void flush();
  // Whether the server has closed it since the last reply.
  bool was_closed();

 private:
  void wait_for(short events) const;
  [[noreturn]] void fail_with(std::string_view cause) const;

  const RedisAddress& address_;
  std::unique_ptr<void, void (*)(void*)> transfer_;
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_;
  int socket_ = -1;
  std::string unsent_;
  std::vector<char> received_ = std::vector<char>(64 << 10);
};

}  // namespace tidemill::features
