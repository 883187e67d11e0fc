#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/dense_graph.h"
#include "model/generation.h"
#include "model/learner.h"
#include "model/network.h"
#include "model/sample.h"
#include "sparse/frozen_table.h"

namespace tidemill::model {

constexpr const char* kGraphFile = "dense.onnx";
constexpr const char* kSampleFile = "sample.json";

// A model that can only score. Its tables are mapped, and nothing in it needs PyTorch.
struct ExportedModel final : Predictor {
  static constexpr int kFormatVersion = 1;

  struct Table {
    std::string name;
    sparse::Schema schema;
    // For a network.
    sparse::PoolingSpec pooling;
    std::unique_ptr<sparse::FrozenTable> rows;
  };

  std::string kind() const override;
  std::vector<ScoredTable> scored_tables() const override;
  Inputs inputs() const override;
  std::unique_ptr<Scorer> make_scorer(int threads) const override;
  int format_version() const override { return kFormatVersion; }
  Json settings_report() const override;

  // Fails unless `scorer` gives the stored sample the scores that it had when it was exported.
  void check_sample(Scorer& scorer) const;

  // As settings_report() gives them.
  std::shared_ptr<const Json> settings;
  // Empty unless the exporter gave one.
  std::string version;
  // As Generation::checksum().
  std::string checksum;
  std::string source;
  std::vector<Table> tables;
  Sample sample;

  std::optional<LearnerSpec> learner;
  Bias bias;

  Network::Casts casts;
  std::string onnx;
  GraphCompiler compile = nullptr;
};

// Verifies every byte.
std::shared_ptr<ExportedModel> read_export(const Generation& generation, GraphCompiler compile,
                                           int threads, bool with_sample = true);

// Scores a network through its ONNX graph, with the rows of `tables` in the place of its own.
std::unique_ptr<Scorer> make_graph_scorer(const ExportedModel& model,
                                          std::vector<ScoredTable> tables);

}  // namespace tidemill::model
