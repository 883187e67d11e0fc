#include "events/archive.h"

#include <thread>

#include "base/text.h"
#include "base/times.h"
#include "events/apps.h"

namespace tidemill::events {
namespace {}  // namespace

Archive::Archive(Database& database, const std::string& app, int64_t patience, Progress& progress)
    : database_(database), name_(app), app_(app_id(database, app)) {
  for (const int64_t deadline = time_now() + patience; !database.try_lock(app_);) {
    if (time_now() >= deadline) {
      throw Refusal(fmt::format("another clean or undo of {} is running", quote(app)));
    }
    progress.update(0, std::nullopt, "waiting for another clean");
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

Archive::~Archive() {
  try {
    database_.unlock();
  } catch (const Error&) {
    // The connection is lost, and the lock with it.
    return;
  }
}

void Archive::keep_for(int64_t duration) {
  Transaction transaction(database_, Database::Access::kWrite);
  database_.run("UPDATE tidemill_cleans SET keep = $2 WHERE app = $1", {app_, duration});
  transaction.commit();
}

void Archive::expire(std::optional<int64_t> given_now) {
  int64_t last = 0;
  bool due = true;
  database_.run(
      "SELECT number, finished, made + keep, COALESCE(given_now + keep, $2) FROM tidemill_cleans"
      " WHERE app = $1 ORDER BY number",
      {app_, INT64_MAX}, [&](const Row& row) {
        due &= row.number(1) == 1 && (row.number(2) <= time_now() || row.number(3) <= given_now);
        if (due) last = row.number(0);
      });
  if (last == 0) return;
  Transaction transaction(database_, Database::Access::kWrite);
  database_.run(
      "UPDATE tidemill_apps SET whole_from = (SELECT MAX(whole_from) FROM (SELECT whole_from"
      " FROM tidemill_apps WHERE id = $1 UNION SELECT whole_from FROM tidemill_cleans"
      " WHERE app = $1 AND number <= $2) AS bounds) WHERE id = $1",
      {app_, last});
  database_.run("DELETE FROM tidemill_cleans WHERE app = $1 AND number <= $2", {app_, last});
  transaction.commit();
}

void Archive::start_clean(bool compresses, std::optional<int64_t> given_now, int64_t keep) {
  Transaction transaction(database_, Database::Access::kWrite);
  clean_ =
      database_
          .number("SELECT COALESCE(MAX(number + finished), 1) FROM tidemill_cleans WHERE app = $1",
                  {app_})
          .value_or(1);
  database_.run(
      "INSERT INTO tidemill_cleans VALUES ($1, $2, $3, NULLIF($4, $6), $7, $5, 0, $6)"
      " ON CONFLICT (app, number) DO UPDATE SET made = $3, given_now = NULLIF($4, $6),"
      " compresses = tidemill_cleans.compresses | $5",
      {app_, clean_, time_now(), given_now.value_or(INT64_MIN), int64_t{compresses}, INT64_MIN,
       keep});
  transaction.commit();
}

int64_t Archive::start_undo() {
  Transaction transaction(database_, Database::Access::kWrite);
  int64_t made = 0;
  database_.run(
      "UPDATE tidemill_cleans SET finished = 0 WHERE app = $1 AND number ="
      " (SELECT MAX(number) FROM tidemill_cleans WHERE app = $1) RETURNING number, made",
      {app_}, [&](const Row& row) {
        clean_ = row.number(0);
        made = row.number(1);
      });
  if (clean_ == 0) {
    throw Refusal(
        fmt::format("{} has no clean to undo: none has removed anything, or its archive "
                    "has expired",
                    quote(name_)));
  }
  transaction.commit();
  return made;
}

void Archive::finish() {
  Transaction transaction(database_, Database::Access::kWrite);
  database_.run("UPDATE tidemill_cleans SET finished = 1 WHERE app = $1 AND number = $2",
                {app_, clean_});
  database_.run(
      "DELETE FROM tidemill_cleans WHERE app = $1 AND number = $2 AND NOT EXISTS"
      " (SELECT 1 FROM tidemill_archives WHERE app = $1 AND clean = $2)",
      {app_, clean_});
  transaction.commit();
}

void Archive::push(int64_t log, int64_t first_number, std::string_view body, int64_t whole_from) {
  database_.run(
      "INSERT INTO tidemill_archives VALUES ($1, $2, (SELECT COALESCE(MAX(step), 0) + 1"
      " FROM tidemill_archives WHERE app = $1 AND clean = $2), $3, $4, $5)",
      {app_, clean_, log, first_number, Bytes{body}});
  database_.run(
      "UPDATE tidemill_cleans SET whole_from = $3 WHERE app = $1 AND number = $2"
      " AND whole_from < $3",
      {app_, clean_, whole_from});
}

std::optional<Archive::Step> Archive::pop() {
  std::optional<Step> step;
  database_.run(
      "DELETE FROM tidemill_archives WHERE app = $1 AND clean = $2 AND step = (SELECT MAX(step)"
      " FROM tidemill_archives WHERE app = $1 AND clean = $2) RETURNING log, first_number, body",
      {app_, clean_}, [&](const Row& row) {
        unpack(row.text(2), row.number(1), step.emplace(Step{row.number(0)}).events);
      });
  return step;
}

bool Archive::is_compressing(Database& database, int64_t app) {
  return database
      .number("SELECT app FROM tidemill_cleans WHERE app = $1 AND finished = 0 AND compresses = 1",
              {app})
      .has_value();
}

}  // namespace tidemill::events
