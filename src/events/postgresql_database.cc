#include <endian.h>
#include <libpq-fe.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <vector>

#include "base/error.h"
#include "base/short_text.h"
#include "base/text.h"
#include "events/database.h"

namespace tidemill::events {
namespace {

constexpr Oid kByteaType = 17;
constexpr Oid kBigintType = 20;
constexpr Oid kTextType = 25;
// "tidemill" as a number.
constexpr int64_t kWritersLock = 0x746964656D696C6C;
constexpr auto kAnswerPatience = 2 * kLockPatience;

using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

class PostgresqlRow final : public Row {
 public:
  PostgresqlRow(const PGresult* result, int row) : result_(result), row_(row) {}

  int64_t number(int column) const override {
    const std::string_view bytes = text(column);
    if (bytes.size() != sizeof(int64_t)) fail("PostgreSQL gave a number that is no BIGINT");
    return static_cast<int64_t>(be64toh(ShortText::read<uint64_t>(bytes.data())));
  }
  std::string_view text(int column) const override {
    return {PQgetvalue(result_, row_, column),
            static_cast<size_t>(PQgetlength(result_, row_, column))};
  }

 private:
  const PGresult* result_;
  int row_;
};

class PostgresqlDatabase final : public Database {
 public:
  explicit PostgresqlDatabase(const std::string& url) {
    PQconninfoOption* const parsed = PQconninfoParse(url.c_str(), nullptr);
    // libpq's message would quote the URL, and its password.
    if (parsed == nullptr) fail("the store's URL is not like postgresql://user@host:5432/database");
    PQconninfoFree(parsed);
    // The URL may override what comes before it.
    const std::array<const char*, 5> names = {"connect_timeout", "fallback_application_name",
                                              "dbname", "client_encoding", nullptr};
    const std::array<const char*, 5> values = {"10", "tidemill", url.c_str(), "UTF8", nullptr};
    link_.reset(PQconnectdbParams(names.data(), values.data(), 1));
    check(PQstatus(link_.get()) == CONNECTION_OK && PQsetnonblocking(link_.get(), 1) == 0);
    PQsetNoticeProcessor(link_.get(), [](void* /*unused*/, const char* /*notice*/) {}, nullptr);
    run_script(
        fmt::format("SET lock_timeout = '{}s'; SET idle_in_transaction_session_timeout = 0;"
                    "SELECT set_config('synchronous_commit', 'on', false)"
                    " WHERE current_setting('synchronous_commit') = 'off'",
                    kLockPatience.count()));
  }

  void run(const std::string& sql, std::initializer_list<Value> values,
           const std::function<void(const Row&)>& each) override {
    const size_t count = values.size();
    std::vector<uint64_t> numbers(count);
    std::vector<Oid> types;
    std::vector<const char*> starts;
    std::vector<int> sizes;
    for (const Value& value : values) {
      std::string_view bytes;
      if (const auto* number = std::get_if<int64_t>(&value)) {
        const uint64_t& sent = numbers[types.size()] = htobe64(*number);
        bytes = {reinterpret_cast<const char*>(&sent), sizeof sent};
      } else {
        bytes = value.index() == 1 ? std::get<1>(value) : std::get<Bytes>(value).bytes;
      }
      types.push_back(std::array{kBigintType, kTextType, kByteaType}[value.index()]);
      starts.push_back(bytes.empty() ? "" : bytes.data());
      sizes.push_back(static_cast<int>(bytes.size()));
    }
    const std::vector<int> binary(count, 1);
    check(PQsendQueryParams(link_.get(), sql.c_str(), static_cast<int>(count), types.data(),
                            starts.data(), sizes.data(), binary.data(), 1) == 1);
    PQsetSingleRowMode(link_.get());
    receive(each);
  }

  void begin(Access access) override {
    // A writer that stalls is cut off, since all others wait for it.
    run_script(access == Access::kRead
                   ? "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
                   : fmt::format("BEGIN ISOLATION LEVEL READ COMMITTED;"
                                 "SET LOCAL idle_in_transaction_session_timeout = '{}s';"
                                 "SELECT pg_advisory_xact_lock({})",
                                 kLockPatience.count() / 2, kWritersLock));
  }

  bool has_table(const std::string& name) override {
    return number("SELECT 1::BIGINT FROM pg_class WHERE relname = $1 AND pg_table_is_visible(oid)",
                  {name})
        .has_value();
  }

  bool try_lock(int64_t key) override {
    return number("SELECT 1::BIGINT WHERE pg_try_advisory_lock($1)", {key}).has_value();
  }
  void unlock() override { run_script("SELECT pg_advisory_unlock_all()"); }

  void reclaim_space() override {
    run_script("VACUUM (SKIP_LOCKED, TRUNCATE false) tidemill_segments, tidemill_archives");
  }

  bool is_ready() override {
    // Anything unasked for is the server's farewell.
    pollfd socket{PQsocket(link_.get()), POLLIN};
    return PQtransactionStatus(link_.get()) == PQTRANS_IDLE && ::poll(&socket, 1, 0) == 0;
  }

 private:
  void run_script(const std::string& sql) {
    check(PQsendQuery(link_.get(), sql.c_str()) == 1);
    receive({});
  }

  void receive(const std::function<void(const Row&)>& each) {
    std::string problem;
    while (const Result result = next_result()) {
      if (PQresultStatus(result.get()) == PGRES_FATAL_ERROR && problem.empty()) {
        problem = PQresultErrorMessage(result.get());
      }
      for (int row = 0; each && row < PQntuples(result.get()); ++row) {
        each(PostgresqlRow(result.get(), row));
      }
    }
    if (!problem.empty()) fail_with(problem);
  }

  Result next_result() {
    for (int unsent = 0; (unsent = PQflush(link_.get())) != 0 || PQisBusy(link_.get()) != 0;) {
      check(unsent >= 0);
      pollfd socket{PQsocket(link_.get()), static_cast<short>(POLLIN | (unsent > 0 ? POLLOUT : 0))};
      if (TEMP_FAILURE_RETRY(::poll(&socket, 1, kAnswerPatience.count() * 1000)) == 0) {
        fail_with(fmt::format("no answer in {} seconds", kAnswerPatience.count()));
      }
      check(PQconsumeInput(link_.get()) == 1);
    }
    return {PQgetResult(link_.get()), PQclear};
  }

  void check(bool succeeded) const {
    if (!succeeded) fail_with(PQerrorMessage(link_.get()));
  }

  [[noreturn]] static void fail_with(std::string_view message) {
    fail("PostgreSQL: {}", trim(message.substr(0, message.find('\n'))));
  }

  std::unique_ptr<PGconn, decltype(&PQfinish)> link_{nullptr, PQfinish};
};

}  // namespace

std::unique_ptr<Database> open_postgresql(const std::string& url) {
  return std::make_unique<PostgresqlDatabase>(url);
}

}  // namespace tidemill::events
