#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "model/generation_writer.h"
#include "model/model.h"
#include "sparse/frozen_table.h"

namespace tidemill::model {

constexpr const char* kDescriptionFile = "model.json";

// Whatever `use` throws is reported as damage to the file.
void read_json(const Generation& generation, const std::string& name,
               const std::function<void(const Json&)>& use);

// The binary files of a checkpoint or an export. A model lists them while its description is made
// or parsed, and they are then all written or read in parallel. What the functions refer to must
// last until then.
class StoredFiles {
 public:
  // For writing.
  StoredFiles() = default;
  // For writing one shard's tables.
  explicit StoredFiles(sparse::Shard shard) : prefix_(prefix_of(shard.index)) {}
  // For writing a model whose hollow tables others have written: what store_table() gave each.
  explicit StoredFiles(const std::vector<Json>& shards) : shards_(&shards) {}
  // For reading. Tables get only the keys of `shard`.
  explicit StoredFiles(const Generation& generation, sparse::Shard shard = {})
      : generation_(&generation), shard_(shard) {}

  void store(std::string name, std::function<void(const WriteBytes&)> produce);
  void store_text(std::string name, std::string text);
  // Both return the fields that describe the table.
  Json store_table(const sparse::Table& table);
  Json freeze_table(const sparse::Table& table, const std::vector<uint32_t>& kept,
                    sparse::RowCoding coding);
  std::vector<StoredFile> write_all(const io::Location& folder, int threads) const;
  void write_all(GenerationWriter& writer, int threads) const;

  // As the manifest has it.
  uint64_t size(const std::string& name) const;
  // As Generation::read().
  void restore(std::string name, std::function<bool(const ReadBytes&)> consume);
  void restore_table(const Json& description, sparse::Table& table);
  void skip_table(const Json& description);
  void map_table(const Json& description, sparse::FrozenTable& table);
  void read_all(int threads) const;

 private:
  static std::string prefix_of(size_t shard);
  std::string next_table_file(const std::string& prefix);
  void restore_parts(const Json& parts, const std::string& prefix, sparse::Shard stored,
                     sparse::Table& table);

  const Generation* generation_ = nullptr;
  sparse::Shard shard_;
  std::string prefix_;
  const std::vector<Json>* shards_ = nullptr;
  size_t sharded_tables_ = 0;
  // By prefix.
  std::map<std::string, size_t> table_files_;
  std::vector<std::pair<std::string, std::function<void(const WriteBytes&)>>> producers_;
  std::vector<std::function<void()>> readers_;
};

}  // namespace tidemill::model
