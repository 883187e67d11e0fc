#include "model/stored_files.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/parallel.h"

namespace tidemill::model {
namespace {

using sparse::Space;

// Consecutive spaces that share a file.
struct Part {
  size_t first_space = 0;
  std::vector<Space::Counts> spaces;
  uint64_t bytes = 0;

  void add(Space::Counts counts, uint32_t row_floats) {
    spaces.push_back(counts);
    bytes += Space::stored_bytes(counts, row_floats);
  }
};

std::vector<Part> plan_parts(const sparse::Table& table) {
  const uint64_t enough =
      std::max<uint64_t>(Space::stored_bytes(table.counts(), table.row_floats()) / 64, 8 << 20);
  std::vector<Part> parts(1);
  for (size_t space = 0; space < table.space_count(); ++space) {
    if (parts.back().bytes >= enough) parts.push_back({space});
    parts.back().add(table.space(space).counts(), table.row_floats());
  }
  return parts;
}

std::vector<Part> parts_from_json(const Json& json, const sparse::Table& table) {
  constexpr uint64_t kMostKeys = uint64_t{1} << 36;
  std::vector<Part> parts;
  size_t spaces = 0;
  for (const Json& listed : json) {
    parts.push_back({spaces});
    for (const Json& space : listed) {
      const Space::Counts counts{space.at("keys"), space.at("waiting")};
      if (std::max(counts.keys, counts.waiting) > kMostKeys) fail("it counts too many keys");
      parts.back().add(counts, table.row_floats());
      ++spaces;
    }
  }
  if (spaces != table.space_count()) fail("its table does not match its features");
  return parts;
}

}  // namespace

void read_json(const Generation& generation, const std::string& name,
               const std::function<void(const Json&)>& use) {
  const std::string text = generation.read_whole(name);
  try {
    use(Json::parse(text));
  } catch (const std::exception& error) {
    generation.fail_damaged(name, error.what());
  }
}

std::string StoredFiles::prefix_of(size_t shard) { return fmt::format("shard-{}-", shard); }

std::string StoredFiles::next_table_file(const std::string& prefix) {
  return fmt::format("{}table-{}.bin", prefix, table_files_[prefix]++);
}

void StoredFiles::store(std::string name, std::function<void(const WriteBytes&)> produce) {
  producers_.emplace_back(std::move(name), std::move(produce));
}

void StoredFiles::store_text(std::string name, std::string text) {
  store(std::move(name), [text = std::move(text)](const WriteBytes& write) {
    write(std::as_bytes(std::span(text)));
  });
}

Json StoredFiles::store_table(const sparse::Table& table) {
  Json json = {{"clock", table.clock()}};
  if (shards_ != nullptr && table.is_hollow()) {
    json["shards"] = Json::array();
    for (const Json& shard : *shards_) {
      json["clock"] = std::max(json["clock"], shard.at(sharded_tables_).at("clock"));
      json["shards"].push_back(shard.at(sharded_tables_).at("table"));
    }
    ++sharded_tables_;
    return json;
  }
  table.require_rows();
  for (const Part& part : plan_parts(table)) {
    Json& listed = json["table"].emplace_back(Json::array());
    for (const Space::Counts& counts : part.spaces) {
      listed.push_back({{"keys", counts.keys}, {"waiting", counts.waiting}});
    }
    store(next_table_file(prefix_), [&table, part](const WriteBytes& write) {
      for (size_t i = 0; i < part.spaces.size(); ++i) {
        table.space(part.first_space + i).store(write);
      }
    });
  }
  return json;
}

Json StoredFiles::freeze_table(const sparse::Table& table, const std::vector<uint32_t>& kept,
                               sparse::RowCoding coding) {
  table.require_rows();
  Json json;
  for (const Part& part : plan_parts(table)) {
    Json& listed = json["keys"].emplace_back(Json::array());
    for (const Space::Counts& counts : part.spaces) listed.push_back(counts.keys);
    store(next_table_file(prefix_), [&table, part, kept, coding](const WriteBytes& write) {
      for (size_t i = 0; i < part.spaces.size(); ++i) {
        sparse::FrozenTable::store(table.space(part.first_space + i), kept, coding, write);
      }
    });
  }
  return json;
}

std::vector<StoredFile> StoredFiles::write_all(const io::Location& folder, int threads) const {
  std::vector<StoredFile> written(producers_.size());
  // Threads that wait for the disk leave their cores to the others.
  parallel_for(producers_.size(), 2 * threads, [&](size_t i) {
    written[i] = write_stored_file(folder, producers_[i].first, producers_[i].second);
  });
  return written;
}

void StoredFiles::write_all(GenerationWriter& writer, int threads) const {
  for (StoredFile& file : write_all(writer.location(), threads)) writer.add(std::move(file));
}

uint64_t StoredFiles::size(const std::string& name) const {
  const auto found = std::ranges::find(generation_->files(), name, &StoredFile::name);
  if (found == generation_->files().end()) fail("it needs {}, which the manifest lacks", name);
  return found->bytes;
}

void StoredFiles::restore(std::string name, std::function<bool(const ReadBytes&)> consume) {
  readers_.emplace_back([this, name = std::move(name), consume = std::move(consume)] {
    generation_->read(name, consume);
  });
}

void StoredFiles::restore_table(const Json& description, sparse::Table& table) {
  table.set_clock(description.at("clock"));
  table.set_hollow(shard_ == sparse::Shard::none());
  if (!description.contains("shards")) {
    restore_parts(description.at("table"), "", {}, table);
    return;
  }
  const auto count = static_cast<uint32_t>(description["shards"].size());
  for (uint32_t index = 0; index < count; ++index) {
    restore_parts(description["shards"].at(index), prefix_of(index), {index, count}, table);
  }
}

void StoredFiles::skip_table(const Json& description) {
  table_files_[""] += description.value("table", Json::array()).size();
  for (size_t index = 0; const Json& parts : description.value("shards", Json::array())) {
    table_files_[prefix_of(index++)] += parts.size();
  }
}

void StoredFiles::restore_parts(const Json& parts, const std::string& prefix, sparse::Shard stored,
                                sparse::Table& table) {
  for (const Part& part : parts_from_json(parts, table)) {
    const std::string name = next_table_file(prefix);
    if (size(name) != part.bytes) fail("its count of keys does not match the size of {}", name);
    for (size_t i = 0; table.is_hollow() && i < part.spaces.size(); ++i) {
      table.count_absent(part.first_space + i, part.spaces[i]);
    }
    if (!stored.overlaps(shard_) || part.bytes == 0) continue;
    restore(name, [&table, part, stored, shard = shard_](const ReadBytes& read) {
      size_t space = part.first_space;
      return std::ranges::all_of(part.spaces, [&](Space::Counts counts) {
        return stored == shard ? table.space(space++).restore(counts, read)
                               : table.absorb(space++, counts, shard, read);
      });
    });
  }
}

void StoredFiles::map_table(const Json& description, sparse::FrozenTable& table) {
  size_t spaces = 0;
  for (const std::vector<uint32_t> counts : description.at("keys")) {
    const std::string name = next_table_file(prefix_);
    std::vector<uint64_t> starts = {0};
    for (const uint32_t keys : counts) {
      starts.push_back(starts.back() + sparse::FrozenTable::stored_bytes(keys, table.coding()));
    }
    if (size(name) != starts.back()) fail("its count of keys does not match the size of {}", name);
    readers_.emplace_back([this, &table, name, counts, starts, spaces] {
      const std::shared_ptr<const std::byte> file = generation_->map(name);
      for (size_t i = 0; i < counts.size(); ++i) {
        table.attach(spaces + i, counts[i], {file, file.get() + starts[i]});
      }
    });
    spaces += counts.size();
  }
  if (spaces != table.space_count()) fail("its table does not match its features");
}

void StoredFiles::read_all(int threads) const {
  parallel_for(readers_.size(), threads, [&](size_t i) { readers_[i](); });
}

}  // namespace tidemill::model
