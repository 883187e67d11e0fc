#include "events/database.h"

#include "base/error.h"

namespace tidemill::events {

std::optional<int64_t> Database::number(const std::string& sql,
                                        std::initializer_list<Value> values) {
  std::optional<int64_t> found;
  run(sql, values, [&](const Row& row) { found = row.number(0); });
  return found;
}

Transaction::Transaction(Database& database, Database::Access access) : database_(database) {
  database.begin(access);
}

Transaction::~Transaction() {
  try {
    if (open_) database_.run("ROLLBACK");
  } catch (const Error&) {
    // The failure has ended the transaction, or else is_ready() will have the connection closed.
    open_ = false;
  }
}

void Transaction::commit() {
  database_.run("COMMIT");
  open_ = false;
}

}  // namespace tidemill::events
