#include "serve/event_server.h"

#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "base/pause.h"
#include "serve/event_routes.h"

namespace tidemill::serve {
namespace {

constexpr size_t kSpareConnections = 8;

class CleanSchedule {
 public:
  CleanSchedule(events::Store& store, const EventServerOptions& options)
      : store_(store), options_(options), thread_(std::bind_front(&CleanSchedule::run, this)) {}

  bool is_failing() const { return failing_; }

  void add_metrics(net::MetricsText& metrics) const {
    constexpr net::MetricsText::Metric kCleans = {"tidemill_cleans_total", "counter",
                                                  "Scheduled cleans."};
    metrics.add(kCleans, {{"result", "done"}}, static_cast<double>(done_));
    metrics.add(kCleans, {{"result", "failed"}}, static_cast<double>(failed_));
  }

 private:
  void run(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const int64_t failed_before = failed_;
      for (const events::Engine& engine : options_.engines) clean(engine, stop);
      failing_ = failed_ > failed_before;
      pause_for(std::chrono::milliseconds(options_.clean_every), stop);
    }
  }

  void clean(const events::Engine& engine, const std::stop_token& stop) {
    Progress progress(true, [&] {
      if (stop.stop_requested()) fail("the server is stopping");
    });
    try {
      spdlog::info("Cleaned: {}",
                   events::clean(store_, engine, options_.cleaning, progress).dump());
      ++done_;
    } catch (const std::exception& error) {
      spdlog::warn("The clean of {} did not finish: {}", engine.app, error.what());
      ++failed_;
    }
  }

  events::Store& store_;
  const EventServerOptions& options_;
  std::atomic<int64_t> done_ = 0;
  std::atomic<int64_t> failed_ = 0;
  std::atomic<bool> failing_ = false;
  std::jthread thread_;
};

}  // namespace

void serve_events(EventServerOptions options,
                  const std::function<void(const events::Json&)>& ready) {
  const size_t max_batch = in_range("max_batch", options.max_batch, 1, 100'000);
  if (options.clean_every < 1000) fail("clean_every must be a second or more");
  options.has_access_keys = true;
  options.error_field = "message";
  net::Server server(options);
  events::Store store(options.store, kSpareConnections);
  store.connect_or_create();
  for (const events::Engine& engine : options.engines) events::app_id(*store.connect(), engine.app);
  EventStats stats;
  EventCommitter committer(store);
  const CleanSchedule schedule(store, options);
  EventRoutes api(store, committer, stats, max_batch);

  std::vector<net::Route> routes = api.routes();
  const auto health = [&](net::Exchange& exchange) {
    // It stays 200, since only a request that gets through can show that the store works again.
    const bool well = !committer.is_failing() && !schedule.is_failing();
    exchange.reply({200, well ? R"({"status":"ok"})" : R"({"status":"degraded"})"});
  };
  routes.push_back({"GET", "/health", health, /*needs_token=*/false});
  routes.push_back({"GET", "/metrics", [&](net::Exchange& exchange) {
                      net::MetricsText text;
                      server.add_metrics(text);
                      stats.add_metrics(text);
                      schedule.add_metrics(text);
                      exchange.reply({200, text.text(), net::MetricsText::kContentType});
                    }});
  server.run(std::move(routes), [&] {
    spdlog::info("Listening on {}", server.url());
    ready({{"url", server.url()}, {"port", server.port()}});
  });
}

}  // namespace tidemill::serve
