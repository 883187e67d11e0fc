#include "emulator/jobs.h"

#include <algorithm>

#include "base/text.h"
#include "base/times.h"

namespace tidemill::emulator {
namespace {

constexpr size_t kMostJobs = 1000;
constexpr size_t kMostRuns = 1000;
constexpr int64_t kMostAtOnce = 16;

Json checked(Json settings) {
  const Run trial(1, 1, settings);
  if (integer_in(settings, "max_concurrent_runs", 1) < 0) {
    throw ApiError("max_concurrent_runs must not be negative");
  }
  flag_in(settings.value("queue", Json::object()), "enabled");
  for (const char* const trigger : {"schedule", "continuous", "trigger"}) {
    if (settings.contains(trigger)) throw ApiError(fmt::format("the emulator has no {}", trigger));
  }
  return settings;
}

// The latest first. A page's token is the id that starts it.
template <class Entries, class Describe>
Json page_of(const Entries& entries, const Json& request, const char* name, int64_t most,
             Describe describe) {
  const int64_t limit = integer_in(request, "limit", 20);
  if (limit < 0 || limit > most) throw ApiError(fmt::format("limit must be from 1 to {}", most));
  Json page = Json::object();
  auto entry =
      std::make_reverse_iterator(entries.upper_bound(integer_in(request, "page_token", INT64_MAX)));
  for (int64_t count = 0; entry != entries.rend(); ++entry) {
    Json facts = describe(entry->second);
    if (facts.is_null()) continue;
    if (count++ == (limit == 0 ? most : limit)) {
      page["next_page_token"] = std::to_string(entry->first);
      break;
    }
    page[name].push_back(std::move(facts));
  }
  page["has_more"] = page.contains("next_page_token");
  return page;
}

}  // namespace

Json& Jobs::job_of(const Json& request) {
  const int64_t id = integer_in(request, "job_id");
  if (!jobs_.contains(id)) throw ApiError(fmt::format("Job {} does not exist.", id));
  return jobs_.at(id);
}

Run& Jobs::run_of(const Json& request) {
  const int64_t id = integer_in(request, "run_id");
  if (!runs_.contains(id)) throw ApiError(fmt::format("Run {} does not exist.", id));
  return runs_.at(id);
}

Json Jobs::create(const Json& request) {
  if (jobs_.size() >= kMostJobs) {
    throw ApiError("there are too many jobs", "RESOURCE_LIMIT_EXCEEDED");
  }
  Json settings = checked(request);
  const int64_t id = ++site_.last_id;
  jobs_[id] = {{"job_id", id}, {"created_time", time_now()}, {"settings", std::move(settings)}};
  return {{"job_id", id}};
}

Json Jobs::get(const Json& request) { return job_of(request); }

Json Jobs::list(const Json& request) {
  return page_of(jobs_, request, "jobs", 100, [&](Json job) {
    const std::string name = text_in(job["settings"], "name", "Untitled");
    if (!flag_in(request, "expand_tasks")) job["settings"].erase("tasks");
    return equal_ignoring_case(name, text_in(request, "name", name.c_str())) ? job : Json();
  });
}

Json Jobs::reset(const Json& request) {
  Json settings = checked(request.value("new_settings", Json::object()));
  job_of(request)["settings"] = std::move(settings);
  return Json::object();
}

Json Jobs::update(const Json& request) {
  Json settings = job_of(request)["settings"];
  settings.update(request.value("new_settings", Json::object()));
  for (const std::string field : request.value("fields_to_remove", Json::array())) {
    settings.erase(field);
  }
  job_of(request)["settings"] = checked(std::move(settings));
  return Json::object();
}

Json Jobs::remove(const Json& request) {
  const int64_t id = job_of(request)["job_id"];
  for (auto& [number, run] : runs_) {
    if (run.job() == id) run.cancel();
  }
  jobs_.erase(id);
  return Json::object();
}

Json Jobs::run_now(const Json& request) {
  for (const char* const name : {"python_params", "python_named_params", "job_parameters"}) {
    if (request.contains(name)) throw ApiError(fmt::format("the emulator takes no {}", name));
  }
  const Json& job = job_of(request);
  return add_run(request, job["job_id"], job["settings"]);
}

Json Jobs::submit(const Json& request) { return add_run(request, 0, request); }

Json Jobs::add_run(const Json& request, int64_t job, const Json& settings) {
  const std::pair token(job, text_in(request, "idempotency_token", ""));
  if (token.second.size() > 64) throw ApiError("idempotency_token may have 64 characters");
  if (tokens_.contains(token)) return {{"run_id", tokens_.at(token)}};
  if (runs_.size() >= kMostRuns) {
    const auto old =
        std::ranges::find_if(runs_, [](const auto& each) { return each.second.is_over(); });
    if (old == runs_.end()) throw ApiError("there are too many runs", "RESOURCE_EXHAUSTED", 429);
    old->second.remove_files(site_);
    std::erase_if(tokens_, [&](const auto& each) { return each.second == old->first; });
    runs_.erase(old);
  }
  const Json queue = request.value("queue", settings.value("queue", Json::object()));
  const bool is_skipped = !flag_in(queue, "enabled", true) && !has_room(job);
  const int64_t id = ++site_.last_id;
  Run& run = runs_.try_emplace(id, id, job, settings).first->second;
  if (!token.second.empty()) tokens_[token] = id;
  if (is_skipped) {
    run.skip();
  } else if (has_room(job)) {
    run.admit();
  }
  return {{"run_id", id}};
}

bool Jobs::has_room(int64_t job) const {
  int64_t all = 0;
  int64_t own = 0;
  for (const auto& [id, run] : runs_) {
    if (run.is_queued() || run.is_over()) continue;
    ++all;
    own += run.job() == job ? 1 : 0;
  }
  const auto found = jobs_.find(job);
  return all < kMostAtOnce && (found == jobs_.end() || own < integer_in(found->second["settings"],
                                                                        "max_concurrent_runs", 1));
}

Json Jobs::get_run(const Json& request) { return run_of(request).described(); }

Json Jobs::list_runs(const Json& request) {
  return page_of(runs_, request, "runs", 25, [&](const Run& run) {
    if (run.job() != integer_in(request, "job_id", run.job()) ||
        flag_in(request, run.is_over() ? "active_only" : "completed_only")) {
      return Json();
    }
    Json facts = run.described();
    if (!flag_in(request, "expand_tasks")) facts.erase("tasks");
    const std::string type = facts["run_type"];
    return type == text_in(request, "run_type", type.c_str()) ? facts : Json();
  });
}

Json Jobs::cancel(const Json& request) {
  run_of(request).cancel();
  return Json::object();
}

Json Jobs::get_output(const Json& request) {
  const int64_t id = integer_in(request, "run_id");
  for (const auto& [number, run] : runs_) {
    if (run.has_attempt(id)) return run.output_of(id, site_);
  }
  run_of(request);
  throw ApiError(fmt::format("Run {} is no task's; give the run_id of one of its tasks.", id));
}

bool Jobs::advance() {
  bool any_left = false;
  for (auto& [id, run] : runs_) {
    run.advance(site_);
    if (run.is_queued() && has_room(run.job())) run.admit();
    any_left |= !run.is_over();
  }
  return any_left;
}

void Jobs::cancel_all() {
  for (auto& [id, run] : runs_) run.cancel();
}

}  // namespace tidemill::emulator
