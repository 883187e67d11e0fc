#pragma once

#include <cstdint>
#include <functional>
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
  // For reading.
  explicit StoredFiles(const Generation& generation) : generation_(&generation) {}

  void store(std::string name, std::function<void(const WriteBytes&)> produce);
  void store_text(std::string name, std::string text);
  // Both return the fields that describe the table.
  Json store_table(const sparse::Table& table);
  Json freeze_table(const sparse::Table& table, const std::vector<uint32_t>& kept,
                    sparse::RowCoding coding);
  void write_all(GenerationWriter& writer, int threads) const;

  // As the manifest has it.
  uint64_t size(const std::string& name) const;
  // As Generation::read().
  void restore(std::string name, std::function<bool(const ReadBytes&)> consume);
  void restore_table(const Json& description, sparse::Table& table);
  void map_table(const Json& description, sparse::FrozenTable& table);
  void read_all(int threads) const;

 private:
  std::string next_table_file();

  const Generation* generation_ = nullptr;
  size_t table_files_ = 0;
  std::vector<std::pair<std::string, std::function<void(const WriteBytes&)>>> producers_;
  std::vector<std::function<void()>> readers_;
};

}  // namespace tidemill::model
