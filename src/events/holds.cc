#include "events/holds.h"

namespace tidemill::events {

std::optional<int64_t> hold_of(Database& database, int64_t log, const std::string& holder) {
  return database.number("SELECT through FROM tidemill_holds WHERE log = $1 AND holder = $2",
                         {log, holder});
}

void set_hold(Database& database, int64_t log, const std::string& holder, int64_t through) {
  database.run(
      "INSERT INTO tidemill_holds VALUES ($1, $2, $3)"
      " ON CONFLICT (log, holder) DO UPDATE SET through = $3",
      {log, holder, through});
}

void end_holds(Database& database, const std::string& holder) {
  database.run("UPDATE tidemill_holds SET through = $2 WHERE holder = $1", {holder, INT64_MAX});
}

Hold earliest_hold(Database& database, int64_t log) {
  Hold hold;
  database.run("SELECT holder, through FROM tidemill_holds WHERE log = $1 ORDER BY through LIMIT 1",
               {log}, [&](const Row& row) { hold = {std::string(row.text(0)), row.number(1)}; });
  return hold;
}

}  // namespace tidemill::events
