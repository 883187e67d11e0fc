#include "serve/event_committer.h"

#include <spdlog/spdlog.h>

namespace tidemill::serve {
namespace {

using Outcome = Submission::Outcome;

// Adds those that may be stored to `accepted`.
void judge(Submission& submission, const events::Grant& grant,
           std::vector<events::Event>& accepted) {
  const events::EventReader& reader = submission.reader;
  for (const events::Event& event : reader.events.list) {
    const int status = reader.problems.contains(submission.statuses.size()) ? 400
                       : grant.allows(event.name)                           ? 201
                                                                            : 403;
    submission.statuses.push_back(status);
    if (status == 201) accepted.push_back(event);
  }
}

}  // namespace

EventCommitter::EventCommitter(events::Store& store)
    : store_(store), thread_(std::bind_front(&EventCommitter::run, this)) {}

void EventCommitter::submit(std::shared_ptr<Submission> submission, std::function<void()> done) {
  const std::scoped_lock lock(mutex_);
  waiting_.push_back({std::move(submission), std::move(done)});
  arrived_.notify_one();
}

void EventCommitter::run(const std::stop_token& stop) {
  while (true) {
    std::unique_lock lock(mutex_);
    if (!arrived_.wait(lock, stop, [&] { return !waiting_.empty(); })) return;
    const std::vector<Waiting> group = std::exchange(waiting_, {});
    lock.unlock();
    try {
      commit(group);
    } catch (const std::exception& error) {
      if (!failing_.exchange(true)) spdlog::error("Events cannot be stored: {}", error.what());
      for (const Waiting& each : group) {
        if (each.submission->outcome == Outcome::kStored) {
          each.submission->outcome = Outcome::kFailed;
        }
      }
    }
    for (const Waiting& each : group) each.done();
  }
}

void EventCommitter::commit(const std::vector<Waiting>& group) {
  struct Bound {
    std::vector<events::Event> events;
    std::vector<Submission*> senders;
  };
  const events::Store::Connection database = store_.connect();
  events::Transaction transaction(*database, events::Database::Access::kWrite);
  std::map<std::string_view, std::optional<events::Grant>> grants;
  std::map<std::pair<int64_t, std::string_view>, Bound> by_log;
  for (const Waiting& each : group) {
    Submission& sent = *each.submission;
    if (!grants.contains(sent.key)) grants[sent.key] = events::find_grant(*database, sent.key);
    const std::optional<events::Grant>& grant = grants[sent.key];
    sent.outcome = !grant                 ? Outcome::kWrongKey
                   : sent.refusal.empty() ? Outcome::kStored
                                          : Outcome::kRefused;
    if (!grant) continue;
    sent.app = grant->app;
    if (sent.outcome != Outcome::kStored) continue;
    Bound& bound = by_log[{grant->app, sent.channel}];
    judge(sent, *grant, bound.events);
    bound.senders.push_back(&sent);
  }
  bool wrote = false;
  for (auto& [name, bound] : by_log) {
    if (bound.events.empty()) continue;
    try {
      events::Log log(*database, events::find_or_make_log(*database, name.first, name.second));
      ids_[log.id()].drop_known(log, bound.events);
      log.append(bound.events);
      wrote |= !bound.events.empty();
    } catch (const events::Refusal& refusal) {
      for (Submission* const sender : bound.senders) {
        sender->outcome = Outcome::kRefused;
        sender->refusal = refusal.what();
      }
    }
  }
  transaction.commit();
  if (wrote && failing_.exchange(false)) spdlog::info("Events are being stored again");
}

}  // namespace tidemill::serve
