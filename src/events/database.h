#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

namespace tidemill::events {

// How long a writer waits for another.
constexpr std::chrono::seconds kLockPatience(60);

struct Bytes {
  std::string_view bytes;
};
using Value = std::variant<int64_t, std::string_view, Bytes>;

class Row {
 public:
  virtual ~Row() = default;
  // Of a BIGINT that is not null.
  virtual int64_t number(int column) const = 0;
  // Of TEXT or BYTEA. Valid as long as the row.
  virtual std::string_view text(int column) const = 0;
};

// One connection to SQLite or PostgreSQL. Not thread-safe.
class Database {
 public:
  enum class Access : uint8_t {
    // Sees the store as it was at one moment, and holds up no writer.
    kRead,
    // One at a time in the whole store. Durable once committed.
    kWrite,
  };

  virtual ~Database() = default;

  // Runs one statement, whose values are $1, $2 and so on. `each` must not run another.
  virtual void run(const std::string& sql, std::initializer_list<Value> values = {},
                   const std::function<void(const Row&)>& each = {}) = 0;
  virtual void begin(Access access) = 0;
  virtual bool has_table(const std::string& name) = 0;
  // Takes a lock that ends with unlock(), or with the process. Returns false if another has it.
  virtual bool try_lock(int64_t key) = 0;
  virtual void unlock() = 0;
  // Makes the space of deleted rows ready for new ones.
  virtual void reclaim_space() = 0;
  // Whether it is still connected, and in no transaction.
  virtual bool is_ready() = 0;

  // The first column of the last row.
  std::optional<int64_t> number(const std::string& sql, std::initializer_list<Value> values = {});
};

std::unique_ptr<Database> open_sqlite(const std::string& path);
std::unique_ptr<Database> open_postgresql(const std::string& url);

// Rolls back unless committed.
class Transaction {
 public:
  Transaction(Database& database, Database::Access access);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  void commit();

 private:
  Database& database_;
  bool open_ = true;
};

}  // namespace tidemill::events
