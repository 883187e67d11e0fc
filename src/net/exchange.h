#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace tidemill::net {

// What a request may be. docs/serving.md lists them too.
constexpr size_t kMaxHeaderBytes = 16 << 10;
constexpr size_t kMaxBodyBytes = 16 << 20;

struct Reply {
  int status = 200;
  std::string body;
  std::string_view content_type = "application/json";
};

// Ends a request with this status, and a JSON object that has the message.
class HttpError : public Error {
 public:
  HttpError(int status, const std::string& message) : Error(message), status_(status) {}
  int status() const { return status_; }

 private:
  int status_;
};

// A request that awaits its reply, and is valid until it has one. Any thread may read it. Only the
// thread that it came on may call the rest.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual std::string_view body() const = 0;
  // The part of the path that is in the place of the route's {name}.
  virtual std::string_view parameter() const = 0;
  // What follows the path's question mark, still encoded.
  virtual std::string_view query() const = 0;
  virtual std::string_view authorization() const = 0;
  // The client's X-Request-Id, or a new one. It needs no escaping in JSON.
  virtual std::string_view id() const = 0;
  // Whether it has the token, or none is needed.
  virtual bool authorized() const = 0;
  // The number of the thread that it came on.
  virtual int thread() const = 0;

  virtual void reply(const Reply& reply) = 0;
  // Runs `step` on this thread after the requests that have arrived with this one. It must not
  // throw.
  virtual void defer(std::function<void()> step) = 0;
  // Any thread may call this. It has the request's own thread make the reply.
  virtual void resume(std::function<Reply()> make) = 0;
  // Has a thread for slow work make the reply, or replies 503 if too much is waiting. Those threads
  // are numbered after the others.
  virtual void offload(std::function<Reply(int thread)> work) = 0;

  // For the exception that is being handled. One that is no HttpError is logged, and gives 500.
  Reply failure() const;
  Reply failure(int status, std::string_view message) const;

 private:
  virtual std::string_view error_field() const = 0;
};

// Of a step of a path. In a query, a plus is a space too.
std::string percent_decoded(std::string_view text);
std::optional<std::string> query_value(std::string_view query, std::string_view name);

}  // namespace tidemill::net
