#pragma once

#include <memory>
#include <string>
#include <vector>

#include "model/learner.h"
#include "model/learner_spec.h"
#include "model/leveller.h"
#include "model/model.h"

namespace tidemill::model {

// Logistic regression, FM or FFM.
struct LearnerModel final : Model {
  LearnerModel(sparse::Schema features, const LearnerSpec& learner)
      : schema(std::move(features)),
        spec(learner),
        table(std::make_unique<sparse::Table>(schema.space_count(), spec.row_floats(),
                                              spec.initializer())) {}

  std::string kind() const override { return std::string(spec.name()); }
  std::vector<NamedTable> tables() const override { return {{"", &schema, table.get()}}; }
  Inputs inputs() const override { return {{schema}}; }
  std::unique_ptr<Scorer> make_scorer(int threads) const override;
  void start_run(const Run& run, int threads) override;
  // Reading, keying and look-ups run on all threads. Logistic regression, and FM on a few cores,
  // then take batches strictly in turn, so their result does not depend on the number of threads.
  // Where learning is most of the work, neighbouring batches overlap.
  void learn(std::unique_ptr<io::Source> source, int threads, Run& run,
             Progress& progress) override;
  void finish_run() override;
  int format_version() const override { return 1; }
  Json store(StoredFiles& files) const override;
  Json settings_report() const override;

  sparse::Schema schema;
  LearnerSpec spec;
  std::unique_ptr<sparse::Table> table;
  Bias bias;
  Leveller leveller;
};

// Reads a LearnerModel's own part of a checkpoint.
std::unique_ptr<Model> learner_from_json(const Json& json, StoredFiles& files);

}  // namespace tidemill::model
