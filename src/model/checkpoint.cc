#include "model/checkpoint.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/parallel.h"
#include "model/model_folder.h"
#include "model/model_json.h"

namespace tidemill::model {
namespace {

using sparse::Space;

constexpr const char* kDescription = "model.json";
constexpr const char* kProbeKeys = "probes.bin";

// Consecutive spaces that share a file. Files are written and read in parallel.
struct Part {
  size_t first_space = 0;
  std::vector<Space::Counts> spaces;
  uint64_t bytes = 0;

  void add(Space::Counts counts, uint32_t row_floats) {
    spaces.push_back(counts);
    bytes += Space::stored_bytes(counts, row_floats);
  }
};

std::string part_name(size_t index) { return fmt::format("table-{}.bin", index); }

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

// Makes room for the keys, which are in a file of `bytes` bytes.
void probes_from_json(const Json& json, uint64_t bytes, Leveller& leveller) {
  uint64_t keys_left = bytes / sizeof(Probe().keys[0]);
  for (const Json& stored : json) {
    const uint64_t keys = stored.at(3);
    if (keys > keys_left) fail("its probes do not match {}", kProbeKeys);
    keys_left -= keys;
    (leveller.probes[stored.at(0)] = {stored.at(1), stored.at(2)}).keys.resize(keys);
  }
}

bool read_probe_keys(const ReadBytes& read, Model& model) {
  for (auto& [number, probe] : model.leveller.probes) {
    read(std::as_writable_bytes(std::span(probe.keys)));
    for (const auto& [feature, key] : probe.keys) {
      if (feature >= model.spec.features) return false;
    }
  }
  return true;
}

void write_probe_keys(const Leveller& leveller, const WriteBytes& write) {
  decltype(Probe::keys) all;
  for (const auto& [number, probe] : leveller.probes) {
    all.insert(all.end(), probe.keys.begin(), probe.keys.end());
  }
  write(std::as_bytes(std::span(all)));
}

std::unique_ptr<Model> read_model(const Generation& generation, int threads) {
  std::string text(generation.file(kDescription).bytes, '\0');
  generation.read(kDescription, [&](const ReadBytes& read) {
    read(std::as_writable_bytes(std::span(text)));
    return true;
  });
  std::unique_ptr<Model> model;
  std::vector<Part> parts;
  const uint64_t probe_bytes = generation.file(kProbeKeys).bytes;
  try {
    const Json json = Json::parse(text);
    model = model_from_json(json);
    parts = parts_from_json(json.at("table"), model->table);
    probes_from_json(json.at("probes"), probe_bytes, model->leveller);
  } catch (const std::exception& error) {
    generation.fail_damaged(kDescription, error.what());
  }
  generation.read(kProbeKeys, [&](const ReadBytes& read) { return read_probe_keys(read, *model); });
  parallel_for(parts.size(), threads, [&](size_t index) {
    const Part& part = parts[index];
    if (generation.file(part_name(index)).bytes != part.bytes) {
      generation.fail_damaged(part_name(index), "its size does not match its count of keys");
    }
    generation.read(part_name(index), [&](const ReadBytes& read) {
      size_t space = part.first_space;
      return std::ranges::all_of(part.spaces, [&](Space::Counts counts) {
        return model->table.space(space++).restore(counts, read);
      });
    });
  });
  return model;
}

}  // namespace

Checkpoint load_checkpoint(const io::Location& folder, int threads) {
  constexpr int kAttempts = 20;
  threads = thread_count(threads);
  for (int attempt = 1;; ++attempt) {
    const Generation generation(folder);
    try {
      return {read_model(generation, threads), generation.name()};
    } catch (const Error&) {
      if (attempt == kAttempts || current_generation(folder) == generation.name()) throw;
    }
  }
}

std::optional<Ancestor> save_checkpoint(const Model& model, const std::optional<Ancestor>& ancestor,
                                        const io::Location& folder, int threads) {
  if (!std::ranges::all_of(model.bias.learned, [](float value) { return std::isfinite(value); })) {
    fail("training diverged: the bias is NaN or infinite");
  }
  const std::vector<Part> parts = plan_parts(model.table);
  Json json = model_to_json(model);
  for (const Part& part : parts) {
    Json& listed = json["table"].emplace_back(Json::array());
    for (const Space::Counts& counts : part.spaces) {
      listed.push_back({{"keys", counts.keys}, {"waiting", counts.waiting}});
    }
  }
  Json& probes = json["probes"] = Json::array();
  for (const auto& [number, probe] : model.leveller.probes) {
    probes.push_back({number, probe.logit, probe.weight, probe.keys.size()});
  }
  const std::string text = to_text(json) + "\n";

  const bool in_place = ancestor && ancestor->folder == folder.identity();
  GenerationWriter writer(folder, in_place ? std::optional(ancestor->generation) : std::nullopt);
  // Threads that wait for the disk leave their cores to the others.
  parallel_for(parts.size() + 1, 2 * thread_count(threads), [&](size_t index) {
    if (index == parts.size()) {
      writer.write(kProbeKeys, std::bind_front(write_probe_keys, std::cref(model.leveller)));
      writer.write(kDescription,
                   [&](const WriteBytes& write) { write(std::as_bytes(std::span(text))); });
      return;
    }
    writer.write(part_name(index), [&](const WriteBytes& write) {
      for (size_t i = 0; i < parts[index].spaces.size(); ++i) {
        model.table.space(parts[index].first_space + i).store(write);
      }
    });
  });
  writer.commit();
  return in_place ? Ancestor{folder.identity(), writer.name()} : ancestor;
}

}  // namespace tidemill::model
