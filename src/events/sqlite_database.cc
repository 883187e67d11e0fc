#include <fcntl.h>
#include <sqlite3.h>

#include <algorithm>
#include <system_error>
#include <thread>
#include <unordered_map>

#include "base/descriptor.h"
#include "base/error.h"
#include "events/database.h"

namespace tidemill::events {
namespace {

template <class Object, auto Release>
using Handle = std::unique_ptr<Object, std::integral_constant<decltype(Release), Release>>;

class SqliteRow final : public Row {
 public:
  explicit SqliteRow(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t number(int column) const override { return sqlite3_column_int64(statement_, column); }
  std::string_view text(int column) const override {
    const auto* const bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
    return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
  }

 private:
  sqlite3_stmt* statement_;
};

// SQLite's own handler backs off to 100 ms, and so would miss the gaps between a cleaner's steps.
int wait_for_lock(void* /*unused*/, int attempts) {
  constexpr std::chrono::milliseconds kPause(1);
  std::this_thread::sleep_for(kPause);
  return attempts < kLockPatience / kPause ? 1 : 0;
}

class SqliteDatabase final : public Database {
 public:
  explicit SqliteDatabase(std::string path) : path_(std::move(path)) {
    sqlite3* opened = nullptr;
    const int status =
        sqlite3_open_v2(path_.c_str(), &opened,
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
    handle_.reset(opened);
    check(status);
    sqlite3_busy_handler(opened, wait_for_lock, nullptr);
    // Two that turn a new file to WAL at once get SQLITE_BUSY without the handler's wait.
    for (int attempts = 0;; ++attempts) {
      const int turned = sqlite3_exec(opened, kSettings, nullptr, nullptr, nullptr);
      if (turned == SQLITE_BUSY && attempts < 1000 && wait_for_lock(nullptr, 0) != 0) continue;
      check(turned);
      break;
    }
  }

  void run(const std::string& sql, std::initializer_list<Value> values,
           const std::function<void(const Row&)>& each) override {
    const Handle<sqlite3_stmt, sqlite3_reset> statement(prepared(sql));
    for (int place = 1; const Value& value : values) check(bind(statement.get(), place++, value));
    int status = 0;
    while ((status = sqlite3_step(statement.get())) == SQLITE_ROW) {
      if (each) each(SqliteRow(statement.get()));
    }
    if (status != SQLITE_DONE) check(status);
  }

  void begin(Access access) override {
    run(access == Access::kWrite ? "BEGIN IMMEDIATE" : "BEGIN", {}, {});
  }

  bool has_table(const std::string& name) override {
    return number("SELECT 1 FROM sqlite_master WHERE name = $1", {name}).has_value();
  }

  bool try_lock(int64_t key) override {
    const Descriptor& file = lock_.emplace(path_ + "-locks", O_WRONLY | O_CREAT);
    // One byte for each key. Such a lock belongs to the descriptor, so threads exclude each other.
    const struct flock byte = {.l_type = F_WRLCK, .l_start = key >> 1, .l_len = 1};
    if (::fcntl(file.get(), F_OFD_SETLK, &byte) == 0) return true;
    if (errno != EAGAIN) fail_system("lock", file.name());
    return false;
  }
  void unlock() override { lock_.reset(); }

  // Free pages are used again as they are.
  void reclaim_space() override {}

  bool is_ready() override { return sqlite3_get_autocommit(handle_.get()) != 0; }

 private:
  static constexpr const char* kSettings =
      "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
      "PRAGMA journal_size_limit = 33554432; PRAGMA secure_delete = FAST;"
      "PRAGMA foreign_keys = ON";

  sqlite3_stmt* prepared(const std::string& sql) {
    auto& statement = statements_[sql];
    if (!statement) {
      std::string numbered = sql;
      std::ranges::replace(numbered, '$', '?');
      sqlite3_stmt* made = nullptr;
      check(sqlite3_prepare_v2(handle_.get(), numbered.c_str(), -1, &made, nullptr));
      statement.reset(made);
    }
    return statement.get();
  }

  static int bind(sqlite3_stmt* statement, int place, const Value& value) {
    if (const auto* number = std::get_if<int64_t>(&value)) {
      return sqlite3_bind_int64(statement, place, *number);
    }
    const auto* const blob = std::get_if<Bytes>(&value);
    const std::string_view bytes = blob != nullptr ? blob->bytes : std::get<1>(value);
    // A null pointer would bind NULL.
    const char* const data = bytes.empty() ? "" : bytes.data();
    return blob != nullptr
               ? sqlite3_bind_blob64(statement, place, data, bytes.size(), SQLITE_STATIC)
               : sqlite3_bind_text64(statement, place, data, bytes.size(), SQLITE_STATIC,
                                     SQLITE_UTF8);
  }

  void check(int status) const {
    if (status == SQLITE_OK) return;
    if (status == SQLITE_BUSY) {
      fail("another process has been writing to {} for {} seconds", path_, kLockPatience.count());
    }
    const int cause = status == SQLITE_IOERR || status == SQLITE_CANTOPEN
                          ? sqlite3_system_errno(handle_.get())
                          : 0;
    fail("{}: {}{}", path_, sqlite3_errmsg(handle_.get()),
         cause == 0 ? "" : " (" + std::generic_category().message(cause) + ")");
  }

  std::string path_;
  Handle<sqlite3, sqlite3_close_v2> handle_;
  std::unordered_map<std::string, Handle<sqlite3_stmt, sqlite3_finalize>> statements_;
  std::optional<Descriptor> lock_;
};

}  // namespace

std::unique_ptr<Database> open_sqlite(const std::string& path) {
  return std::make_unique<SqliteDatabase>(path);
}

}  // namespace tidemill::events
