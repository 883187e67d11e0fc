#include "emulator/api.h"

#include <spdlog/spdlog.h>

#include <filesystem>
#include <mutex>
#include <thread>

#include "base/times.h"
#include "emulator/jobs.h"

namespace tidemill::emulator {
namespace {

template <class Part>
struct Call {
  const char* method;
  const char* path;
  Json (Part::*answer)(const Json&);
};

constexpr std::array<Call<Jobs>, 12> kJobCalls = {{
    {"POST", "create", &Jobs::create},
    {"GET", "get", &Jobs::get},
    {"GET", "list", &Jobs::list},
    {"POST", "reset", &Jobs::reset},
    {"POST", "update", &Jobs::update},
    {"POST", "delete", &Jobs::remove},
    {"POST", "run-now", &Jobs::run_now},
    {"POST", "runs/submit", &Jobs::submit},
    {"GET", "runs/get", &Jobs::get_run},
    {"GET", "runs/list", &Jobs::list_runs},
    {"POST", "runs/cancel", &Jobs::cancel},
    {"GET", "runs/get-output", &Jobs::get_output},
}};

constexpr std::array<Call<Secrets>, 6> kSecretCalls = {{
    {"POST", "scopes/create", &Secrets::create_scope},
    {"GET", "scopes/list", &Secrets::list_scopes},
    {"POST", "scopes/delete", &Secrets::delete_scope},
    {"POST", "put", &Secrets::put},
    {"GET", "list", &Secrets::list},
    {"POST", "delete", &Secrets::remove},
}};

net::Reply reply_with(int status, const Json& body) {
  // A task's output need not be UTF-8.
  return {status, body.dump(-1, ' ', false, Json::error_handler_t::replace)};
}

net::Reply refusal(const ApiError& error) {
  return reply_with(error.status(), {{"error_code", error.code()}, {"message", error.what()}});
}

template <class Part>
net::Route route_for(const std::string& prefix, const Call<Part>& call, Part& part,
                     std::mutex& mutex) {
  const auto answer = [&call, &part, &mutex](const net::Exchange& exchange) {
    try {
      const Json request = read_request(exchange.query(), exchange.body());
      const std::scoped_lock lock(mutex);
      return reply_with(200, (part.*call.answer)(request));
    } catch (const ApiError& error) {
      return refusal(error);
    } catch (const Json::type_error& error) {
      return refusal(ApiError(fmt::format("a field has the wrong type: {}", error.what())));
    }
  };
  return {call.method, prefix + call.path, [answer](net::Exchange& exchange) {
            exchange.offload([answer, &exchange](int /*thread*/) { return answer(exchange); });
          }};
}

}  // namespace

void serve(Options options, const std::function<void(const Json&)>& ready) {
  if (options.token.empty()) {
    fail("the emulator runs programs, so it needs a token in TIDEMILL_TOKEN or --token-file");
  }
  if (options.python.empty()) fail("this needs Python: set TIDEMILL_PYTHON to the interpreter");
  options.error_field = "message";
  net::Server server(options);
  // So the ids that a client has kept from before a restart name nothing.
  Site site{options.python, std::filesystem::absolute(options.folder), {}, 1000 * time_now()};
  Jobs jobs(site);
  std::mutex mutex;

  std::vector<net::Route> routes;
  for (const Call<Jobs>& call : kJobCalls) {
    for (const char* const prefix : {"/api/2.1/jobs/", "/api/2.2/jobs/"}) {
      routes.push_back(route_for(prefix, call, jobs, mutex));
    }
  }
  for (const Call<Secrets>& call : kSecretCalls) {
    routes.push_back(route_for("/api/2.0/secrets/", call, site.secrets, mutex));
  }
  const auto nothing = [](net::Exchange& exchange) {
    exchange.reply(refusal(ApiError("there is none", "NOT_FOUND", 404)));
  };
  routes.push_back({"GET", "/.well-known/databricks-config", nothing, /*needs_token=*/false});

  const std::jthread scheduler([&](const std::stop_token& stop) {
    for (bool goes_on = true; goes_on; std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
      const bool is_stopping = stop.stop_requested();
      const std::scoped_lock lock(mutex);
      if (is_stopping) jobs.cancel_all();
      goes_on = jobs.advance() || !is_stopping;
    }
  });
  server.run(std::move(routes), [&] {
    spdlog::info("Listening on {}", server.url());
    ready({{"url", server.url()}, {"port", server.port()}});
  });
}

}  // namespace tidemill::emulator
