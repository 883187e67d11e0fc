#include "serve/watcher.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/parallel.h"
#include "base/pause.h"
#include "dense/runtime.h"
#include "model/exported_model.h"

namespace tidemill::serve {

Watcher::Watcher(std::unique_ptr<registry::Store> store, Catalog& catalog, Settings settings)
    : store_(std::move(store)),
      catalog_(catalog),
      settings_(std::move(settings)),
      thread_(std::bind_front(&Watcher::run, this)) {}

void Watcher::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    try {
      apply(store_->watch(stop));
      record("");
    } catch (const std::exception& error) {
      if (!stop.stop_requested()) record(error.what());
      pause_for(std::chrono::seconds(1), stop);
    }
  }
}

void Watcher::apply(registry::Listing listing) {
  const auto has = [](const std::vector<std::string>& names, const std::string& name) {
    return std::ranges::count(names, name) > 0;
  };
  if (starting() && listing.empty()) spdlog::warn("{} has no models yet", store_->name());
  // An entry that has gone may only be hidden by an ACL, or lost with an agent's data.
  const registry::Listed absent{.problem = "it is not in " + store_->name()};
  for (const std::string& name : settings_.names) listing.try_emplace(name, absent);
  for (const auto& [name, follower] : followers_) listing.try_emplace(name, absent);
  for (const auto& [name, listed] : listing) {
    if (has(settings_.taken, name) && hidden_.insert(name).second) {
      spdlog::warn("{}: not following the registry, since it was named with a folder", name);
    }
    if (has(settings_.taken, name) || !(settings_.names.empty() || has(settings_.names, name))) {
      continue;
    }
    const auto load = [this, name = name](const registry::Release& release) {
      return std::make_shared<ServedModel>(name, release.version,
                                           model::read_export(store_->generation_of(name, release),
                                                              dense::compile, available_cores()),
                                           settings_.threads, settings_.log);
    };
    followers_.try_emplace(name, name, catalog_, load).first->second.follow(listed);
  }
}

void Watcher::record(std::string problem) {
  const bool was_well = this->problem().empty();
  if (was_well && !problem.empty()) spdlog::error("{}; serving what is loaded", problem);
  if (!was_well && problem.empty()) spdlog::info("{} can be read again", store_->name());
  const std::scoped_lock lock(mutex_);
  starting_ = false;
  failures_ += problem.empty() ? 0 : 1;
  problem_ = std::move(problem);
}

bool Watcher::starting() const {
  const std::scoped_lock lock(mutex_);
  return starting_;
}

std::string Watcher::problem() const {
  const std::scoped_lock lock(mutex_);
  return problem_;
}

void Watcher::add_metrics(net::MetricsText& metrics) const {
  const std::scoped_lock lock(mutex_);
  metrics.add({"tidemill_registry_up", "gauge", "1 if the registry could last be read."}, {},
              !starting_ && problem_.empty() ? 1 : 0);
  metrics.add({"tidemill_registry_errors_total", "counter", "Tries to read it that failed."}, {},
              failures_);
}

}  // namespace tidemill::serve
