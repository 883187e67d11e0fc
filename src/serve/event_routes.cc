#include "serve/event_routes.h"

#include <openssl/evp.h>
#include <spdlog/spdlog.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "events/writing.h"
#include "io/json_format.h"

namespace tidemill::serve {
namespace {

using net::HttpError;
using net::Reply;
using Outcome = Submission::Outcome;

// Clients compare these with PredictionIO's.
const Reply kNotFound = {404, R"({"message":"Not Found"})"};
const Reply kFound = {200, R"({"message":"Found"})"};
constexpr const char* kWrongKey = "Invalid accessKey.";
constexpr const char* kMissingKey = "Missing accessKey.";

constexpr const char* kStoreFailed = "the event store failed; try again, and see the server's log";

std::string access_key(const net::Exchange& request) {
  if (auto key = net::query_value(request.query(), "accessKey")) return std::move(*key);
  constexpr std::string_view kScheme = "Basic ";
  const std::string_view header = request.authorization();
  if (!equal_ignoring_case(header.substr(0, kScheme.size()), kScheme)) {
    throw HttpError(401, kMissingKey);
  }
  const std::string_view encoded = header.substr(kScheme.size());
  std::string user(encoded.size(), '\0');
  EVP_DecodeBlock(reinterpret_cast<uint8_t*>(user.data()),
                  reinterpret_cast<const uint8_t*>(encoded.data()),
                  static_cast<int>(encoded.size()));
  return user.substr(0, user.find_first_of(std::string_view(":\0", 2)));
}

std::string channel_of(const net::Exchange& request) {
  const std::optional<std::string> channel = net::query_value(request.query(), "channel");
  if (channel == "") throw events::Refusal("channel must not be empty");
  events::check_channel(channel.value_or(""));
  return channel.value_or("");
}

std::string forbidden(std::string_view event_name) {
  return fmt::format("{} events are not allowed with this key", quote(event_name));
}

int64_t time_in(std::string_view query, std::string_view name, int64_t otherwise) {
  std::optional<std::string> text = net::query_value(query, name);
  if (!text) return otherwise;
  // The plus of an offset that was not encoded has come as a space.
  if (const size_t space = text->rfind(' ');
      space != std::string::npos && space > 10 &&
      text->find_first_of("+-Z", space) == std::string::npos) {
    (*text)[space] = '+';
  }
  try {
    return time_setting(name, *text);
  } catch (const Error& error) {
    throw HttpError(400, error.what());
  }
}

size_t limit_in(std::string_view query) {
  const std::string text = net::query_value(query, "limit").value_or("20");
  int64_t limit = -2;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, limit).ptr != end || limit < -1) {
    throw HttpError(400, "limit must be a whole number, or -1 for all, not " + quote(text));
  }
  return static_cast<size_t>(limit);
}

bool reversed_in(std::string_view query) {
  const std::string text = lower(net::query_value(query, "reversed").value_or("false"));
  if (text != "true" && text != "false") {
    throw HttpError(400, "reversed must be true or false, not " + quote(text));
  }
  return text == "true";
}

}  // namespace

std::vector<net::Route> EventRoutes::routes() {
  const auto slow = [this](Handler handler) {
    return std::bind_front(&EventRoutes::offload, this, handler);
  };
  std::vector<net::Route> routes = {
      {"POST", "/batch/events.json", std::bind_front(&EventRoutes::post, this, true)},
      {"POST", "/events.json", std::bind_front(&EventRoutes::post, this, false)},
      {"GET", "/events.json", slow(&EventRoutes::get_events)},
      {"GET", "/events/{id}.json", slow(&EventRoutes::get_event)},
      {"DELETE", "/events/{id}.json", slow(&EventRoutes::delete_event)},
      {"GET", "/stats.json", slow(&EventRoutes::get_stats)},
      {"GET", "/",
       [](net::Exchange& exchange) { exchange.reply({200, R"({"status":"alive"})"}); }}};
  for (net::Route& route : routes) route.needs_token = false;
  return routes;
}

void EventRoutes::post(bool batch, net::Exchange& exchange) {
  const std::shared_ptr<Submission> sent(
      new Submission{access_key(exchange), "", {events::EventReader::From::kClient, time_now()}});
  try {
    sent->channel = channel_of(exchange);
    batch ? sent->reader.read_array(exchange.body(), max_batch_)
          : sent->reader.read_one(exchange.body());
  } catch (const events::Refusal& refusal) {
    // A wrong key is told first.
    sent->refusal = refusal.what();
  }
  committer_.submit(sent, [this, batch, &exchange, sent] {
    exchange.resume([this, batch, &exchange, sent] { return answer_post(batch, exchange, *sent); });
  });
}

Reply EventRoutes::answer_post(bool batch, const net::Exchange& exchange, const Submission& sent) {
  if (sent.outcome == Outcome::kWrongKey) return exchange.failure(401, kWrongKey);
  if (sent.outcome == Outcome::kFailed) return exchange.failure(503, kStoreFailed);
  if (sent.outcome == Outcome::kRefused) {
    stats_.record(sent.app, {}, std::array{400});
    return exchange.failure(400, sent.refusal);
  }
  const std::vector<events::Event>& events = sent.reader.events.list;
  stats_.record(sent.app, events, sent.statuses);
  if (!batch) {
    if (sent.statuses[0] == 403) return exchange.failure(403, forbidden(events[0].name));
    Reply reply{201, R"({"eventId":)"};
    io::append_quoted(reply.body, events[0].id);
    reply.body += '}';
    return reply;
  }
  Reply reply{200, "["};
  for (size_t i = 0; i < events.size(); ++i) {
    if (i > 0) reply.body += ',';
    if (sent.statuses[i] == 201) {
      io::append_quoted(reply.body += R"({"status":201,"eventId":)", events[i].id);
      reply.body += '}';
    } else {
      const events::Json item = {{"status", sent.statuses[i]},
                                 {"message", sent.statuses[i] == 403 ? forbidden(events[i].name)
                                                                     : sent.reader.problems.at(i)}};
      reply.body += item.dump(-1, ' ', false, events::Json::error_handler_t::replace);
    }
  }
  reply.body += ']';
  return reply;
}

void EventRoutes::offload(Handler handler, net::Exchange& exchange) {
  exchange.offload([this, handler, &exchange, key = access_key(exchange)](int /*thread*/) {
    try {
      const events::Store::Connection database = store_.connect();
      const std::optional<events::Grant> grant = events::find_grant(*database, key);
      if (!grant) return exchange.failure(401, kWrongKey);
      const auto log = events::find_log(*database, grant->app, channel_of(exchange));
      return (this->*handler)({exchange, *database, *grant, log});
    } catch (const events::Refusal& refusal) {
      return exchange.failure(400, refusal.what());
    } catch (const HttpError&) {
      throw;
    } catch (const Error& error) {
      spdlog::error("Request {} failed: {}", exchange.id(), error.what());
      return exchange.failure(503, kStoreFailed);
    }
  });
}

std::optional<events::Found> EventRoutes::find_by_id(const Access& access) {
  const events::Filter filter{.id = net::percent_decoded(access.request.parameter())};
  if (!access.log) return std::nullopt;
  std::vector<events::Found> found = finder_.find(access.database, *access.log, filter, 1, false);
  if (found.empty()) return std::nullopt;
  if (!access.grant.allows(found[0].name)) throw HttpError(403, forbidden(found[0].name));
  return std::move(found[0]);
}

Reply EventRoutes::get_event(const Access& access) {
  std::optional<events::Found> found = find_by_id(access);
  return found ? Reply{200, std::move(found->json)} : kNotFound;
}

Reply EventRoutes::delete_event(const Access& access) {
  const std::optional<events::Found> found = find_by_id(access);
  if (!found || !access.log) return kNotFound;
  const events::Erasure erasure =
      events::erase_event(access.database, access.grant.app, *access.log, found->number,
                          net::percent_decoded(access.request.parameter()));
  if (erasure == events::Erasure::kBeingCompressed) {
    throw HttpError(409, "a clean is compressing property events; try again once one has finished");
  }
  return erasure == events::Erasure::kDone ? kFound : kNotFound;
}

Reply EventRoutes::get_events(const Access& access) {
  const std::string_view query = access.request.query();
  events::Filter filter{.start = time_in(query, "startTime", INT64_MIN),
                        .until = time_in(query, "untilTime", INT64_MAX),
                        .names = access.grant.event_names,
                        .entity_type = net::query_value(query, "entityType"),
                        .entity_id = net::query_value(query, "entityId"),
                        .target_type = net::query_value(query, "targetEntityType"),
                        .target_id = net::query_value(query, "targetEntityId")};
  if (const std::optional<std::string> name = net::query_value(query, "event")) {
    if (!access.grant.allows(*name)) throw HttpError(403, forbidden(*name));
    filter.names = {*name};
  }
  const size_t limit = limit_in(query);
  const bool reversed = reversed_in(query);
  if (!access.log) return kNotFound;
  Reply reply;
  for (const events::Found& found :
       finder_.find(access.database, *access.log, filter, limit, reversed)) {
    reply.body.append(reply.body.empty() ? "[" : ",") += found.json;
  }
  if (reply.body.empty()) return kNotFound;
  reply.body += ']';
  return reply;
}

Reply EventRoutes::get_stats(const Access& access) {
  return {200, stats_.report(access.grant.app).dump()};
}

}  // namespace tidemill::serve
