#include "emulator/run.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>

#include "base/text.h"
#include "base/times.h"

namespace tidemill::emulator {
namespace {

constexpr size_t kAttemptsKept = 100;
constexpr std::chrono::seconds kGrace(10);
// A task that fails at once must not spin.
constexpr int64_t kLeastRetryMilliseconds = 1000;
constexpr int64_t kOutputBytes = 1 << 20;

bool has_passed(int64_t seconds, int64_t since) {
  return seconds > 0 && (time_now() - since) / 1000 >= seconds;
}

}  // namespace

Run::Run(int64_t id, int64_t job, const Json& settings)
    : id_(id),
      job_(job),
      name_(text_in(settings, job != 0 ? "name" : "run_name", "Untitled")),
      timeout_seconds_(integer_in(settings, "timeout_seconds", 0)),
      task_(settings),
      outcome_{.started = time_now()} {}

bool Run::has_attempt(int64_t id) const {
  return std::ranges::find(attempts_, id, &Attempt::id) != attempts_.end();
}

void Run::advance(Site& site) {
  if (is_over()) return;
  const bool is_overdue = !is_queued() && has_passed(timeout_seconds_, outcome_.started);
  if (state_ == State::kRunning) return watch_attempt(is_overdue);
  if (is_cancelled_) return end("CANCELED", "Run cancelled");
  if (is_overdue) return end("TIMEDOUT", "Run timed out");
  const int64_t pause = std::max(task_.retry_milliseconds, kLeastRetryMilliseconds);
  if (state_ == State::kPending ||
      (state_ == State::kWaiting && time_now() - attempts_.back().outcome.started >= pause)) {
    start_attempt(site);
  }
}

void Run::start_attempt(Site& site) {
  const int64_t number = attempts_.empty() ? 0 : attempts_.back().number + 1;
  attempts_.push_back({++site.last_id, number, {.started = time_now()}});
  if (attempts_.size() > kAttemptsKept) {
    std::error_code ignored;
    std::filesystem::remove_all(site.folder_of(attempts_.front().id), ignored);
    attempts_.pop_front();
  }
  is_timed_out_ = false;
  state_ = State::kRunning;
  try {
    process_ = task_.start(site.python, site.secrets, site.folder_of(attempts_.back().id));
  } catch (const std::exception& error) {
    end_attempt("INTERNAL_ERROR", fmt::format("The cluster did not start: {}", error.what()), true);
  }
}

void Run::watch_attempt(bool is_overdue) {
  is_timed_out_ |=
      is_overdue || has_passed(task_.timeout_seconds, attempts_.back().outcome.started);
  if (is_cancelled_ || is_timed_out_) process_->stop(kGrace);
  const std::optional<int> status = process_->status();
  if (!status) return;
  process_.reset();
  if (is_cancelled_) return end_attempt("CANCELED", "Run cancelled", false);
  if (is_timed_out_) {
    return end_attempt("TIMEDOUT", "Run timed out", task_.retries_on_timeout && !is_overdue);
  }
  if (*status == 0) return end_attempt("SUCCESS", "", false);
  end_attempt("FAILED", fmt::format("The task ended with status {}", *status), true);
}

void Run::end_attempt(const std::string& result, const std::string& message, bool may_retry) {
  Attempt& attempt = attempts_.back();
  attempt.outcome = {result, message, attempt.outcome.started, time_now()};
  state_ = State::kWaiting;
  const bool has_tries = task_.max_retries < 0 || attempt.number < task_.max_retries;
  if (!may_retry || job_ == 0 || !has_tries) end(result, message);
}

void Run::end(const std::string& result, const std::string& message) {
  outcome_ = {result, message, outcome_.started, time_now()};
  state_ = State::kOver;
}

void Run::remove_files(const Site& site) const {
  std::error_code ignored;
  for (const Attempt& each : attempts_) {
    std::filesystem::remove_all(site.folder_of(each.id), ignored);
  }
}

Json Run::described(const Outcome& outcome) const {
  Json facts = {{"start_time", outcome.started}, {"end_time", outcome.ended}};
  if (outcome.result.empty()) {
    constexpr std::array kLifeCycles = {"QUEUED", "PENDING", "RUNNING", "WAITING_FOR_RETRY"};
    const bool is_ending = is_cancelled_ || (is_timed_out_ && state_ == State::kRunning);
    const char* const now = is_ending ? "TERMINATING" : kLifeCycles.at(static_cast<size_t>(state_));
    facts["state"] = {{"life_cycle_state", now}, {"state_message", ""}};
    facts["status"] = {{"state", !is_ending && state_ == State::kWaiting ? "WAITING" : now}};
    return facts;
  }
  static const std::map<std::string, std::array<const char*, 4>> kEnds = {
      {"SUCCESS", {"TERMINATED", "SUCCESS", "SUCCESS", "SUCCESS"}},
      {"FAILED", {"TERMINATED", "FAILED", "RUN_EXECUTION_ERROR", "CLIENT_ERROR"}},
      {"TIMEDOUT", {"TERMINATED", "TIMEDOUT", "CANCELED", "CLIENT_ERROR"}},
      {"CANCELED", {"TERMINATED", "CANCELED", "USER_CANCELED", "SUCCESS"}},
      {"SKIPPED",
       {"SKIPPED", "MAXIMUM_CONCURRENT_RUNS_REACHED", "MAX_CONCURRENT_RUNS_EXCEEDED",
        "CLIENT_ERROR"}},
      {"INTERNAL_ERROR", {"INTERNAL_ERROR", "FAILED", "CLUSTER_ERROR", "CLIENT_ERROR"}}};
  const auto& [life_cycle, result, code, type] = kEnds.at(outcome.result);
  facts["state"] = {{"life_cycle_state", life_cycle},
                    {"result_state", result},
                    {"state_message", outcome.message}};
  facts["status"] = {
      {"state", "TERMINATED"},
      {"termination_details", {{"code", code}, {"type", type}, {"message", outcome.message}}}};
  return facts;
}

Json Run::described(const Attempt& attempt) const {
  Json facts = task_.definition;
  facts.update({{"run_id", attempt.id}, {"attempt_number", attempt.number}});
  facts.update(described(attempt.outcome));
  return facts;
}

Json Run::described() const {
  Json facts = {
      {"run_id", id_}, {"run_name", name_}, {"run_type", job_ != 0 ? "JOB_RUN" : "SUBMIT_RUN"}};
  if (job_ != 0) facts["job_id"] = job_;
  facts.update(described(outcome_));
  for (const Attempt& attempt : attempts_) facts["tasks"].push_back(described(attempt));
  return facts;
}

Json Run::output_of(int64_t attempt, const Site& site) const {
  const Attempt& found = *std::ranges::find(attempts_, attempt, &Attempt::id);
  std::ifstream file(site.folder_of(attempt) + "/output", std::ios::binary | std::ios::ate);
  const int64_t skipped = std::max<int64_t>(int64_t{file.tellg()} - kOutputBytes, 0);
  std::string logs(kOutputBytes, '\0');
  logs.resize(file.seekg(skipped).read(logs.data(), kOutputBytes).gcount());
  Json output = {{"metadata", described(found)}, {"logs", logs}, {"logs_truncated", skipped > 0}};
  if (found.outcome.result == "FAILED" && !trim(logs).empty()) {
    output["error"] = last_line(logs);
  } else if (!found.outcome.message.empty()) {
    output["error"] = found.outcome.message;
  }
  return output;
}

}  // namespace tidemill::emulator
