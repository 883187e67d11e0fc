#include "events/store.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/atomic_file.h"
#include "base/environment.h"
#include "base/error.h"

namespace tidemill::events {
namespace {

constexpr int64_t kFormat = 1;

// docs/formats.md explains them. SQLite takes PostgreSQL's names for types.
constexpr std::array kTables = {
    "CREATE TABLE tidemill_store (format BIGINT NOT NULL)",
    "CREATE TABLE tidemill_apps (id BIGINT PRIMARY KEY, name TEXT NOT NULL UNIQUE,"
    " whole_from BIGINT NOT NULL)",
    "CREATE TABLE tidemill_keys (digest TEXT PRIMARY KEY,"
    " app BIGINT NOT NULL REFERENCES tidemill_apps ON DELETE CASCADE,"
    " event_names TEXT NOT NULL, created BIGINT NOT NULL)",
    "CREATE TABLE tidemill_logs (id BIGINT PRIMARY KEY,"
    " app BIGINT NOT NULL REFERENCES tidemill_apps ON DELETE CASCADE, channel TEXT NOT NULL,"
    " last_number BIGINT NOT NULL, version BIGINT NOT NULL, UNIQUE (app, channel))",
    "CREATE TABLE tidemill_segments (log BIGINT NOT NULL REFERENCES tidemill_logs ON DELETE "
    "CASCADE,"
    " first_number BIGINT NOT NULL, last_number BIGINT NOT NULL, version BIGINT NOT NULL,"
    " events BIGINT NOT NULL, property_events BIGINT NOT NULL, bytes BIGINT NOT NULL,"
    " earliest BIGINT NOT NULL, latest BIGINT NOT NULL,"
    " entities BYTEA NOT NULL, ids BYTEA NOT NULL, body BYTEA NOT NULL,"
    " PRIMARY KEY (log, last_number))",
    "CREATE INDEX tidemill_segments_by_version ON tidemill_segments (log, version)",
    "CREATE TABLE tidemill_holds (log BIGINT NOT NULL REFERENCES tidemill_logs ON DELETE CASCADE,"
    " holder TEXT NOT NULL, through BIGINT NOT NULL, PRIMARY KEY (log, holder))",
    "CREATE TABLE tidemill_cleans (app BIGINT NOT NULL REFERENCES tidemill_apps ON DELETE CASCADE,"
    " number BIGINT NOT NULL, made BIGINT NOT NULL, given_now BIGINT, keep BIGINT NOT NULL, "
    "compresses BIGINT NOT NULL,"
    " finished BIGINT NOT NULL, whole_from BIGINT NOT NULL, PRIMARY KEY (app, number))",
    "CREATE TABLE tidemill_archives (app BIGINT NOT NULL, clean BIGINT NOT NULL,"
    " step BIGINT NOT NULL, log BIGINT NOT NULL REFERENCES tidemill_logs ON DELETE CASCADE,"
    " first_number BIGINT NOT NULL, body BYTEA NOT NULL, PRIMARY KEY (app, clean, step),"
    " FOREIGN KEY (app, clean) REFERENCES tidemill_cleans ON DELETE CASCADE)",
};

bool is_postgresql(std::string_view url) {
  return url.starts_with("postgresql://") || url.starts_with("postgres://");
}

void create_tables(Database& database) {
  Transaction transaction(database, Database::Access::kWrite);
  if (database.has_table("tidemill_store")) return;
  for (const char* const statement : kTables) database.run(statement);
  database.run("INSERT INTO tidemill_store VALUES ($1)", {kFormat});
  transaction.commit();
}

}  // namespace

std::string store_url(const std::optional<std::string>& url,
                      const std::optional<std::string>& home) {
  if (home && (home->find("://") != std::string::npos || std::filesystem::is_regular_file(*home))) {
    fail("home must be a folder; give a database as --store, or in Python as url=");
  }
  const std::string file = home_folder(home) + "/events/events.db";
  return url.value_or(home ? file : environment("TIDEMILL_EVENT_STORE").value_or(file));
}

Store::Store(std::string url, size_t spare) : url_(std::move(url)) {
  spare_->most = spare;
  if (is_postgresql(url_)) return;
  if (const size_t scheme = url_.find("://"); scheme != std::string::npos || url_.empty()) {
    fail("an event store is a file's path or a postgresql:// URL, not {}://",
         url_.substr(0, scheme));
  }
  // It then stays put if the working directory changes, and SQLite cannot take it for ":memory:".
  url_ = std::filesystem::absolute(url_).lexically_normal();
}

bool Store::owns(const std::string& path) const {
  if (is_postgresql(url_)) return false;
  std::error_code missing;
  const std::string file = std::filesystem::weakly_canonical(url_, missing);
  return std::ranges::any_of(std::array{"", "-wal", "-shm", "-locks"}, [&](const char* ending) {
    return std::filesystem::equivalent(path, file + ending, missing);
  });
}

Store::Connection Store::lend(bool create) {
  std::unique_ptr<Database> database;
  auto& idle = spare_->databases;
  for (const std::scoped_lock lock(spare_->mutex); !database && !idle.empty(); idle.pop_back()) {
    if (idle.back()->is_ready()) database = std::move(idle.back());
  }
  if (!database) database = open(create);
  return {database.release(), [spare = spare_](Database* returned) {
            std::unique_ptr<Database> owned(returned);
            const std::scoped_lock lock(spare->mutex);
            if (spare->databases.size() < spare->most && owned->is_ready()) {
              spare->databases.push_back(std::move(owned));
            }
          }};
}

std::unique_ptr<Database> Store::open(bool create) const {
  const auto fail_missing = [&] {
    fail("there is no event store in {}; `tidemill events app new NAME` makes one",
         is_postgresql(url_) ? "that database" : url_);
  };
  if (!is_postgresql(url_) && !std::filesystem::exists(url_)) {
    create ? make_folders(std::filesystem::path(url_).parent_path()) : fail_missing();
  }
  auto database = is_postgresql(url_) ? open_postgresql(url_) : open_sqlite(url_);
  if (!database->has_table("tidemill_store")) create ? create_tables(*database) : fail_missing();
  if (const int64_t format = database->number("SELECT format FROM tidemill_store").value_or(0);
      format != kFormat) {
    fail("the event store has format {}, and this Tidemill reads {}; upgrade it", format, kFormat);
  }
  return database;
}

}  // namespace tidemill::events
