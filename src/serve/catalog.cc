#include "serve/catalog.h"

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace tidemill::serve {

std::shared_ptr<ServedModel> Catalog::find(std::string_view name) const {
  const std::shared_lock lock(mutex_);
  const auto found = slots_.find(name);
  if (found == slots_.end()) {
    std::vector<std::string> names;
    names.reserve(slots_.size());
    for (const auto& [known, slot] : slots_) names.push_back(known);
    throw net::HttpError(404, fmt::format("there is no model {}; the server has {}", quote(name),
                                          names.empty() ? "none" : list_names(names)));
  }
  if (!found->second.model) {
    throw net::HttpError(503, fmt::format("{} is not loaded; see /v1/models", quote(name)));
  }
  return found->second.model;
}

void Catalog::expect(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  slots_[name];
}

std::shared_ptr<ServedModel> Catalog::install(const std::string& name,
                                              std::shared_ptr<ServedModel> model) {
  const std::scoped_lock lock(mutex_);
  ++slots_[name].loads;
  return std::exchange(slots_[name].model, std::move(model));
}

void Catalog::count_failed_load(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  ++slots_[name].failed_loads;
}

bool Catalog::set_problem(const std::string& name, std::string problem) {
  const std::scoped_lock lock(mutex_);
  std::swap(slots_[name].problem, problem);
  return slots_[name].problem != problem;
}

Catalog::Health Catalog::health() const {
  const std::shared_lock lock(mutex_);
  Health health;
  for (const auto& [name, slot] : slots_) {
    health.serving += slot.model ? 1 : 0;
    health.starting += !slot.model && slot.problem.empty() ? 1 : 0;
    if (!slot.problem.empty()) health.problems.push_back(name + ": " + slot.problem);
  }
  return health;
}

model::Json Catalog::report() const {
  const std::shared_lock lock(mutex_);
  model::Json models = model::Json::array();
  for (const auto& [name, slot] : slots_) {
    models.push_back(slot.model ? slot.model->report()
                                : model::Json{{"name", name}, {"version", nullptr}});
    models.back()["problem"] = slot.problem.empty() ? model::Json() : model::Json(slot.problem);
  }
  return {{"models", std::move(models)}};
}

void Catalog::add_metrics(net::MetricsText& metrics) const {
  const std::shared_lock lock(mutex_);
  for (const auto& [name, slot] : slots_) {
    metrics.add({"tidemill_model_loads_total", "counter", "Versions that were swapped in."},
                {{"model", name}}, slot.loads);
    metrics.add({"tidemill_model_load_failures_total", "counter", "Tries to load that failed."},
                {{"model", name}}, slot.failed_loads);
    metrics.add({"tidemill_model_stale", "gauge", "1 if the live version cannot be served."},
                {{"model", name}}, slot.problem.empty() ? 0 : 1);
    if (slot.model) slot.model->add_metrics(metrics);
  }
}

}  // namespace tidemill::serve
