#include "features/push_log.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/times.h"
#include "features/arrivals.h"
#include "features/online_writer.h"

namespace tidemill::features {
namespace {

using events::Database;
using events::Transaction;

constexpr int64_t kLogFormat = 1;

std::unique_ptr<Database> open_log(const std::string& path) {
  std::unique_ptr<Database> database = events::open_sqlite(path);
  if (!database->has_table("tidemill_push_log")) {
    Transaction transaction(*database, Database::Access::kWrite);
    if (!database->has_table("tidemill_push_log")) {
      database->run("CREATE TABLE tidemill_push_log (format BIGINT, id TEXT, next_number BIGINT)");
      database->run(
          "CREATE TABLE tidemill_pushes (feature_set TEXT, first_number BIGINT, messages BYTEA,"
          " PRIMARY KEY (feature_set, first_number))");
      database->run("INSERT INTO tidemill_push_log VALUES ($1, $2, 0)",
                    {kLogFormat, events::hexadecimal(events::random_bytes(8))});
    }
    transaction.commit();
  }
  if (database->number("SELECT format FROM tidemill_push_log") != kLogFormat) {
    fail("{} has a later format than this Tidemill reads; upgrade it", path);
  }
  return database;
}

class PushStream final : public Stream {
 public:
  PushStream(std::string path, std::string set) : path_(std::move(path)), set_(std::move(set)) {}

  Messages read(const Marks& marks, std::chrono::milliseconds /*time*/,
                Progress& /*progress*/) override {
    constexpr int64_t kBatchBytes = 64 << 20;
    Messages messages;
    if (!database_ && !std::filesystem::exists(path_)) return messages;
    if (!database_) database_ = open_log(path_);
    std::string lane = "push/";
    database_->run("SELECT id FROM tidemill_push_log", {},
                   [&](const events::Row& row) { lane += row.text(0); });
    int64_t through = marks(lane).value_or(-1);
    for (int64_t bytes = 0, had = -1; bytes > had && messages.caught_up;) {
      had = bytes;
      database_->run(
          "SELECT first_number, messages FROM tidemill_pushes"
          " WHERE feature_set = $1 AND first_number > $2 ORDER BY first_number LIMIT 8",
          {set_, through}, [&](const events::Row& row) {
            through = row.number(0) - 1;
            bytes += std::ssize(row.text(1));
            for (events::RecordReader reader(messages.memory.keep(row.text(1))); !reader.done();) {
              ++through;
              messages.list.push_back({reader.text(), 0, through, row.number(0) / 1000, through});
            }
          });
      messages.caught_up = bytes < kBatchBytes;
    }
    if (!messages.list.empty()) messages.lanes = {{lane, through}};
    return messages;
  }

  void release(const Messages& messages) override {
    database_->run("DELETE FROM tidemill_pushes WHERE feature_set = $1 AND first_number <= $2",
                   {set_, messages.lanes.at(0).through});
  }

 private:
  std::string path_;
  std::string set_;
  std::unique_ptr<Database> database_;
};

}  // namespace

Json PushLog::push(const FeatureSet& set, const Push& push, OnlineStore& online) {
  if (set.kind == FeatureSet::Kind::kDerived || !set.table.empty()) {
    fail("{} takes no rows", quote(set.name));
  }
  if (!push.offline && !set.online) fail("{} is not online", quote(set.name));
  const std::vector<std::string_view> rows(push.rows.begin(), push.rows.end());
  Arrivals arrivals{Validator(rules_of(set, kUsualMaxAhead)).check_messages(rows, false)};
  const std::vector<Rejected>& rejected = arrivals.checked.rejected;
  Json report = {{"rows", rows.size() - rejected.size()},
                 {"dead_letters", rejected.size()},
                 {"unknown_fields", arrivals.checked.unknown}};
  if (!rejected.empty()) {
    const std::string problem = fmt::format("row {}: {}", rejected[0].row + 1, rejected[0].problem);
    // Dead letters are offline.
    if (rejected.size() == rows.size() || !push.offline) fail("{}", problem);
    report["first_problem"] = problem;
  }
  if (rows.empty()) return report;
  const int64_t first = push.offline ? append(set, push.rows) : first_arrival_number();
  if (!push.online || !set.online) return report;
  arrivals.numbers.resize(rows.size());
  std::iota(arrivals.numbers.begin(), arrivals.numbers.end(), first);
  arrivals.times.assign(rows.size(), first / 1000);
  try {
    write_ahead(online, set, stored_rows(set, arrivals), push.offline);
  } catch (const Unavailable& error) {
    if (!push.offline) throw;
    report["online_problem"] = error.what();
  }
  return report;
}

// A row's number is also the time of its arrival, in nanoseconds.
int64_t PushLog::append(const FeatureSet& set, const std::vector<std::string>& rows) {
  std::string bytes;
  for (const std::string& row : rows) put_text(bytes, row);
  const std::scoped_lock lock(mutex_);
  try {
    if (!database_) database_ = open_log(path_);
    Transaction transaction(*database_, Database::Access::kWrite);
    const int64_t first =
        std::max(first_arrival_number(),
                 database_->number("SELECT next_number FROM tidemill_push_log").value_or(0));
    database_->run("UPDATE tidemill_push_log SET next_number = $1", {first + std::ssize(rows)});
    database_->run("INSERT INTO tidemill_pushes VALUES ($1, $2, $3)",
                   {set.full_name(), first, events::Bytes{bytes}});
    transaction.commit();
    return first;
  } catch (const Error& error) {
    throw Unavailable(error.what());
  }
}

std::unique_ptr<Stream> PushLog::open(const FeatureSet& set) const {
  return std::make_unique<PushStream>(path_, set.full_name());
}

}  // namespace tidemill::features
