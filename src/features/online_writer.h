#pragma once

#include "base/progress.h"
#include "features/online_set.h"
#include "features/shelf.h"
#include "io/source.h"

// The online store is a view of the Delta tables. It follows their logs, and each step of that is
// one swap together with the set's head, so any number of writers may do so and each row counts
// once.
namespace tidemill::features {

// A set's rows at one moment.
struct TableState {
  std::string url;
  // As Head has them.
  std::string id;
  int64_t version = -1;
  // Of its files, if that is known.
  int64_t bytes = 0;
};

// Replaces all that the store has of the set. `rows` is null if there are none. Returns how many
// entities there are.
int64_t rebuild(OnlineStore& store, const FeatureSet& set, const TableState& table,
                const io::Dataset* rows, Progress& progress);

// Applies the commits that the store lacks. Returns false if it must be rebuilt instead. `applied`
// says that `set` is to take the place of the store's definition.
bool follow(OnlineStore& store, const FeatureSet& set, const TableState& table, bool applied,
            Progress& progress);

// Writes rows of table_schema() ahead of the table, or if not `provisional` without it.
void write_ahead(OnlineStore& store, const FeatureSet& set, const Rows& rows, bool provisional);

}  // namespace tidemill::features
