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

std::string StoredFiles::next_table_file() { return fmt::format("table-{}.bin", table_files_++); }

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
  for (const Part& part : plan_parts(table)) {
    Json& listed = json["table"].emplace_back(Json::array());
    for (const Space::Counts& counts : part.spaces) {
      listed.push_back({{"keys", counts.keys}, {"waiting", counts.waiting}});
    }
    store(next_table_file(), [&table, part](const WriteBytes& write) {
      for (size_t i = 0; i < part.spaces.size(); ++i) {
        table.space(part.first_space + i).store(write);
      }
    });
  }
  return json;
}

Json StoredFiles::freeze_table(const sparse::Table& table, const std::vector<uint32_t>& kept,
                               sparse::RowCoding coding) {
  Json json;
  for (const Part& part : plan_parts(table)) {
    Json& listed = json["keys"].emplace_back(Json::array());
    for (const Space::Counts& counts : part.spaces) listed.push_back(counts.keys);
    store(next_table_file(), [&table, part, kept, coding](const WriteBytes& write) {
      for (size_t i = 0; i < part.spaces.size(); ++i) {
        sparse::FrozenTable::store(table.space(part.first_space + i), kept, coding, write);
      }
    });
  }
  return json;
}

void StoredFiles::write_all(GenerationWriter& writer, int threads) const {
  // Threads that wait for the disk leave their cores to the others.
  parallel_for(producers_.size(), 2 * threads,
               [&](size_t i) { writer.write(producers_[i].first, producers_[i].second); });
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
  for (const Part& part : parts_from_json(description.at("table"), table)) {
    const std::string name = next_table_file();
    if (size(name) != part.bytes) fail("its count of keys does not match the size of {}", name);
    restore(name, [&table, part](const ReadBytes& read) {
      size_t space = part.first_space;
      return std::ranges::all_of(part.spaces, [&](Space::Counts counts) {
        return table.space(space++).restore(counts, read);
      });
    });
  }
}

void StoredFiles::map_table(const Json& description, sparse::FrozenTable& table) {
  size_t spaces = 0;
  for (const std::vector<uint32_t> counts : description.at("keys")) {
    const std::string name = next_table_file();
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
