#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/progress.h"
#include "io/source.h"
#include "model/predictor.h"

namespace tidemill::model {

class StoredFiles;

struct NamedTable {
  // Empty for a learner's one table.
  std::string name;
  const sparse::Schema* schema;
  sparse::Table* table;
};

// A native learner or a network, with all that it needs to go on learning.
struct Model : Predictor {
  virtual std::vector<NamedTable> tables() const = 0;
  std::vector<ScoredTable> scored_tables() const final {
    std::vector<ScoredTable> all;
    for (const auto& [name, schema, table] : tables()) {
      all.push_back({name, schema, &table->rows()});
    }
    return all;
  }

  virtual void start_run(const Run& run, int threads) = 0;
  // Learns from every row of `source`, and adds to `run` what it saw.
  virtual void learn(std::unique_ptr<io::Source> source, int threads, Run& run,
                     Progress& progress) = 0;
  virtual void finish_run() {}

  // Its own part of a checkpoint.
  virtual Json store(StoredFiles& files) const = 0;

  // Tables that this run does not train. Not stored.
  std::vector<std::string> frozen_tables;
};

}  // namespace tidemill::model
