#include "features/online_writer.h"

#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/uri.h>
#include <xxhash.h>

#include <nlohmann/json.hpp>

#include "base/parallel.h"
#include "base/text.h"
#include "base/times.h"
#include "features/history.h"
#include "features/record.h"
#include "io/location.h"

namespace tidemill::features {
namespace {

using Change = OnlineStore::Change;

// Entries after their keys, as bytes, and then in groups by key.
class Keyed {
 public:
  static void put(std::string& bytes, std::string_view key, const Entry& entry) {
    put_text(bytes, key);
    entry.put(bytes);
  }

  explicit Keyed(std::string_view bytes) {
    for (events::RecordReader reader(bytes); !reader.done();) {
      const std::string_view key = reader.text();
      all_.push_back({key, Entry::read(reader), all_.size()});
    }
    std::ranges::sort(all_, {}, [](const One& one) { return std::pair(one.key, one.place); });
  }

  template <class Each>
  void each_key(Each each) const {
    for (size_t i = 0; i < all_.size(); ++i) {
      if (i == 0 || all_[i].key != all_[i - 1].key) each(all_[i].key, i);
    }
  }

  // The entries of the key that each_key() gave with `first`.
  void add_to(Record& record, size_t first) const {
    for (size_t i = first; i < all_.size() && all_[i].key == all_[first].key; ++i) {
      record.add(all_[i].entry);
    }
  }

 private:
  struct One {
    std::string_view key;
    Entry entry;
    size_t place;
  };

  std::vector<One> all_;
};

// Adds entries, as Keyed::put() gave them, to their records in one swap with `guard`. Returns false
// if the guard has changed.
bool merge(OnlineStore& store, const FeatureSet& set, std::string_view bytes, const Change& guard) {
  const Keyed keyed(bytes);
  OnlineStore::Fetch old{set.full_name(), {guard.key}};
  keyed.each_key([&](std::string_view key, size_t /*first*/) { old.keys.emplace_back(key); });
  Record record(set);
  for (int attempt = 0; attempt < 1000; ++attempt) {
    store.fetch({&old, 1});
    if (seal_of(old.values[0]) != guard.seal) return false;
    std::vector<Change> changes = {guard};
    const int64_t now = 1000 * time_now();
    keyed.each_key([&](std::string_view key, size_t first) {
      const std::string& had = old.values[changes.size()];
      record.load(had);
      keyed.add_to(record, first);
      changes.push_back({std::string(key), seal_of(had), record.bytes(now)});
    });
    if (store.swap(old.set, changes)) return true;
  }
  throw Unavailable(fmt::format("other writers keep changing {} online", set.name));
}

// Gathers rows into batches that each make a good swap.
class Batcher {
 public:
  using Write = std::function<void(std::string_view entries, int64_t rows)>;

  Batcher(const OnlineStore& store, const FeatureSet& set, Entry::State state, Write write)
      : set_(set),
        state_(state),
        most_(static_cast<int64_t>(store.good_batch())),
        write_(std::move(write)) {}

  void add(const Rows& rows) {
    constexpr size_t kMostBytes = 64 << 20;
    for (int64_t first = 0; first < rows->num_rows();) {
      const Rows some = rows->Slice(first, most_ - rows_);
      for_each_entry(set_, *some, [&](std::string_view key, Entry entry) {
        entry.state = state_;
        Keyed::put(entries_, key, entry);
      });
      first += some->num_rows();
      rows_ += some->num_rows();
      if (rows_ == most_ || entries_.size() > kMostBytes) {
        write_(std::exchange(entries_, {}), std::exchange(rows_, 0));
      }
    }
  }

  const std::string& rest() const { return entries_; }

 private:
  const FeatureSet& set_;
  Entry::State state_;
  int64_t most_;
  Write write_;
  std::string entries_;
  int64_t rows_ = 0;
};

struct Commit {
  std::vector<std::string> files;
  int64_t bytes = 0;
};

// The files with new rows. Nothing if it also removed rows, or if it or they are gone.
std::optional<Commit> read_commit(const std::string& url, int64_t version) {
  const auto is_there = [](const io::Location& file) {
    return file.info().kind == io::Location::Kind::kFile;
  };
  const io::Location log(fmt::format("{}/_delta_log/{:020}.json", url, version));
  if (!is_there(log)) return std::nullopt;
  const std::string text = log.read(1 << 30);
  Commit commit;
  for (const std::string_view line : split(text, '\n')) {
    const Json action = Json::parse(line, nullptr, false);
    if (action.contains("remove") && action["remove"].value("dataChange", true)) return {};
    if (!action.contains("add") || !action["add"].value("dataChange", true)) continue;
    commit.files.push_back(url + "/" +
                           arrow::util::UriUnescape(action["add"].value("path", std::string())));
    commit.bytes += action["add"].value("size", int64_t{0});
    if (!is_there(io::Location(commit.files.back()))) return std::nullopt;
  }
  return commit;
}

struct Overtaken : std::exception {};

// Throws Overtaken if another writer moves the head.
void apply_commit(OnlineStore& store, OnlineSet& online, const Commit& commit, Progress& progress) {
  const FeatureSet& set = *online.set;
  const auto step_to = [&](std::string_view entries, int64_t version, int64_t rows) {
    const std::string seal = seal_of(online.head.bytes());
    online.head.version = version;
    online.head.rows = rows;
    if (!merge(store, set, entries, {kHeadKey, seal, online.head.bytes()})) throw Overtaken();
  };
  Batcher batcher(store, set, Entry::State::kStored, [&](std::string_view entries, int64_t rows) {
    step_to(entries, online.head.version, online.head.rows + rows);
  });
  int64_t to_skip = online.head.rows;
  const auto apply = [&](const Rows& rows, io::Turn& turn) {
    turn.in_order([&] {
      const int64_t skipped = std::min(to_skip, rows->num_rows());
      to_skip -= skipped;
      batcher.add(rows->Slice(skipped));
    });
  };
  if (!commit.files.empty()) {
    History(set).scan(io::file_dataset(commit.files), true, progress, apply);
  }
  step_to(batcher.rest(), online.head.version + 1, 0);
}

using Values = std::vector<std::pair<std::string, std::string>>;

Values records_of(const FeatureSet& set, const Spill& entries, size_t part, int64_t now) {
  std::string bytes;
  entries.read(part, [&](std::string_view more) { bytes += more; });
  const Keyed keyed(bytes);
  Record record(set);
  Values values;
  keyed.each_key([&](std::string_view key, size_t first) {
    record.load({});
    keyed.add_to(record, first);
    values.emplace_back(key, record.bytes(now));
  });
  return values;
}

}  // namespace

int64_t rebuild(OnlineStore& store, const FeatureSet& set, const TableState& table,
                const io::Dataset* rows, Progress& progress) {
  Spill entries(rows == nullptr    ? 1
                : table.bytes == 0 ? 256
                                   : std::min<int64_t>(table.bytes / (1 << 20) + 1, 4096),
                128 << 20);
  progress.start("Reading " + set.name);
  if (rows != nullptr) {
    History(set).scan(*rows, table.version >= 0, progress, [&](const Rows& some, io::Turn& turn) {
      std::vector<std::string> dealt(entries.size());
      for_each_entry(set, *some, [&](std::string_view key, Entry entry) {
        Keyed::put(dealt[XXH3_64bits(key.data(), key.size()) % dealt.size()], key, entry);
      });
      turn.in_order([&] { entries.add(dealt); });
    });
  }
  progress.start("Writing " + set.name + " online");
  const int64_t now = 1000 * time_now();
  int64_t entities = 0;
  store.replace(set.full_name(), [&](const OnlineStore::Put& put) {
    const size_t cores = available_cores();
    for (size_t first = 0; first < entries.size(); first += cores) {
      std::vector<Values> wave(std::min(cores, entries.size() - first));
      parallel_for(wave.size(), static_cast<int>(cores),
                   [&](size_t i) { wave[i] = records_of(set, entries, first + i, now); });
      for (const Values& values : wave) {
        for (const auto& [key, value] : values) put(key, value);
        entities += std::ssize(values);
      }
      progress.update(entities, static_cast<double>(first) / entries.size(), "");
    }
    const std::string definition = definition_bytes(set);
    put(kDefinitionKey, definition);
    put(kHeadKey, Head{seal_of(definition), table.id, table.version}.bytes());
  });
  progress.clear();
  return entities;
}

bool follow(OnlineStore& store, const FeatureSet& set, const TableState& table, bool applied,
            Progress& progress) {
  // Past this, and half of the table, a rebuild is quicker.
  constexpr int64_t kLargeCommit = 1 << 20;
  progress.start("Writing " + set.name + " online");
  while (std::optional<OnlineSet> online = OnlineSet::load(store, set.full_name())) {
    if (online->head.table != table.id) {
      fail("the online store has {} from another table; materialize replaces it", quote(set.name));
    }
    if (applied && online->head.definition != seal_of(definition_bytes(set))) break;
    try {
      while (!table.id.empty() && online->head.version < table.version) {
        const std::optional<Commit> commit = read_commit(table.url, online->head.version + 1);
        if (!commit || commit->bytes > std::max(kLargeCommit, table.bytes / 2)) return false;
        apply_commit(store, *online, *commit, progress);
      }
      progress.clear();
      return true;
    } catch (const Overtaken&) {
      continue;
    }
  }
  return false;
}

void write_ahead(OnlineStore& store, const FeatureSet& set, const Rows& rows, bool provisional) {
  const std::optional<OnlineSet> online = OnlineSet::load(store, set.full_name());
  if (!online) throw Unavailable(fmt::format("the online store lacks {}", quote(set.name)));
  const auto origin =
      std::make_shared<io::Origin>(io::Origin{set.name, rows->schema()->field_names()});
  const auto write = [&](std::string_view entries, int64_t /*rows*/) {
    if (!merge(store, *online->set, entries, {kDefinitionKey, online->head.definition})) {
      throw Unavailable(fmt::format("{} changed while it was written", quote(set.name)));
    }
  };
  Batcher batcher(store, *online->set,
                  provisional ? Entry::State::kProvisional : Entry::State::kStored, write);
  batcher.add(History(*online->set).convert({rows, origin}));
  write(batcher.rest(), 0);
}

}  // namespace tidemill::features
